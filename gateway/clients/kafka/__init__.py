"""Reaching Kafka, for the buffer, the receivers and the target. Needs the `kafka` extra."""
