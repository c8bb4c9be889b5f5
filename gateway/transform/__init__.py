"""From a stored event to what a target is sent. Pure: no I/O, and no event is changed."""
