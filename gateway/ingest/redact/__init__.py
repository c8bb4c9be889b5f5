"""Finds and replaces the secrets in an event. `redactor` is the way in."""
