"""The engine's logic, with no I/O, clock or Kafka."""
