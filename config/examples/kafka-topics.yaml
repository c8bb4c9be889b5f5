# Jobs keep writing OpenLineage events to Kafka. The gateway reads them, feeds a catalog, and
# writes them, repaired and redacted, to a second topic for other consumers.
receivers:
  spark:
    type: kafka
    bootstrap_servers: ["kafka-0.example:9093", "kafka-1.example:9093"]
    topic: openlineage.events
    group: lineage-gateway-spark
    start: earliest
    tls: {}   # trusts the system's certificate authorities
    sasl: {mechanism: SCRAM-SHA-512, username: lineage-gateway, password: "${KAFKA_PASSWORD}"}

targets:
  marquez:
    type: marquez
    url: http://marquez:5000
  redacted:
    type: kafka
    bootstrap_servers: ["kafka-0.example:9093", "kafka-1.example:9093"]
    topic: openlineage.redacted
    tls: {}
    sasl: {mechanism: SCRAM-SHA-512, username: lineage-gateway, password: "${KAFKA_PASSWORD}"}
