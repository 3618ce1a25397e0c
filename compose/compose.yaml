# Kafka, and each service in its own container. docs/operating.md has the steps.
name: counterfoil

x-service: &service
  build: { context: .., dockerfile: compose/Dockerfile }
  environment:
    COUNTERFOIL_KAFKA: kafka:19092
    COUNTERFOIL_HOST: 0.0.0.0
    COUNTERFOIL_PORT: 8470
  volumes: ["data:/data"]  # shared, because the gateway reads the projectors' tables
  depends_on:
    kafka: { condition: service_healthy }
  healthcheck:
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
    interval: 5s
    start_period: 60s
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: HOST://:9092,SERVICES://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,SERVICES:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: SERVICES
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 15s
      timeout: 15s
      start_period: 60s
    restart: unless-stopped

  ledger:
    <<: *service
    command: serve ledger
    hostname: ledger  # names its place in the consumer group, which a new container then takes over at once
    env_file: [{ path: tools.env, required: false }]  # the policy's ${VARIABLES}
    stop_grace_period: 1m  # for calls in flight: keep it above the longest tool's timeout

  gateway:
    <<: *service
    command: serve gateway
    ports: ["127.0.0.1:8470:8470"]

  request:
    <<: *service
    command: serve request

  confirmation:
    <<: *service
    command: serve confirmation

  reconciliation:
    <<: *service
    command: serve reconciliation

  outcomes:
    <<: *service
    command: serve outcomes

  notary:
    <<: *service
    command: serve notary

volumes:
  data:
  kafka:
