"""The whole config, and how it is read from the file and the environment."""
