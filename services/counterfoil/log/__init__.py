"""The log: one small port, on Kafka or in a file, and the seals that say which records count."""
