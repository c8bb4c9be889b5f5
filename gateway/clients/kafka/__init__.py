"""Reaching Kafka, for the receivers, the target and `migrate`. Needs the `kafka` extra."""
