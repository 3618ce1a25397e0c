"""The ledger service: it owns partitions, decides their commands, and makes each decision durable."""
