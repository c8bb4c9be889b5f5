"""Keeping a target's live state last while older events are sent to it."""
