"""From a request, or a topic's record, to a stored event: authenticate, decode, repair, redact."""
