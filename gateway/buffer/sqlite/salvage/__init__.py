"""Reading and rebuilding a damaged file, where SQLite itself recovers nothing."""
