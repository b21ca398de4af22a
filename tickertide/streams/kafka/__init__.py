"""Kafka as every command meets it: connections, topics, sending, and a local broker."""
