"""HTTP requests that leave the gateway, with their credentials, TLS and proxy."""
