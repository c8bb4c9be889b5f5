"""Making an event fit what a backend can parse and store."""
