"""The edges: files, Kafka, the Faust worker and metrics."""
