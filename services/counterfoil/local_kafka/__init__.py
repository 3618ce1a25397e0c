"""Apache Kafka on this machine's Java, for trying things out and for tests. It listens on loopback only."""

from counterfoil.local_kafka.broker import Broker, cluster

__all__ = ["Broker", "cluster"]
