"""What the types that take events by POST share."""
