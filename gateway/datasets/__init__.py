"""The datasets of the retained events, worked out from their footprints."""
