"""Learning from events which table lies at a path and which stores have a name, and storing it."""
