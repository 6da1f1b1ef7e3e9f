"""Topics on Kafka: clients, groups, reading and writing."""
