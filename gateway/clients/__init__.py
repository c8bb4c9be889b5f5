"""How the gateway reaches other servers, over HTTP or Kafka, with credentials, TLS and proxy."""
