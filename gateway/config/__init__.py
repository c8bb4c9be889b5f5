"""The models of the config's sections. `settings` joins them and reads the file."""
