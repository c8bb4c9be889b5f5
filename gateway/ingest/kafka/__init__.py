"""Receivers, which read events from Kafka. Only `reader` and what it imports need aiokafka."""
