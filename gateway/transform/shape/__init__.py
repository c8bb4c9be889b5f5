"""What a target is allowed to see of an event."""
