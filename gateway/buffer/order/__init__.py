"""The order of related events, written once for both buffers. Nothing here does I/O."""
