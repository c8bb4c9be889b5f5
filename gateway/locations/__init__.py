"""Learning from events which table lies at a path, and storing that."""
