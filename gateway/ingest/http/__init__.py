"""The ingest port: who sends a request, what is read of it, and how it is answered."""
