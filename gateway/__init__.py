"""Lineage Gateway. No Python name is public: see docs/compatibility.md for what is."""

__version__ = "0.2.0"
