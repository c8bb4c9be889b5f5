"""Asks Gravitino what it governs, and keeps the answer for the rewrite."""
