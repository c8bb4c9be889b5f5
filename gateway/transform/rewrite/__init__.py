"""Dataset identifiers in Gravitino's form."""
