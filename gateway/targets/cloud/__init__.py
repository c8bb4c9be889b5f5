"""What the types share whose credentials come from a cloud provider's library."""
