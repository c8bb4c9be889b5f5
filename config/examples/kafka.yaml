# Any number of replicas with this same config share the work, and keep nothing on disk.
server: {host: 0.0.0.0}
admin: {host: 0.0.0.0, token: "${ADMIN_TOKEN}"}

auth:
  api_keys:
    - {name: spark, key: "${SPARK_KEY}"}

buffer:
  type: kafka
  bootstrap_servers: ["kafka-0.example:9093", "kafka-1.example:9093"]
  topic: lineage-gateway
  partitions: 1   # keeps related events of different jobs in order
  tls: {}   # trusts the system's certificate authorities
  sasl: {mechanism: SCRAM-SHA-512, username: lineage-gateway, password: "${KAFKA_PASSWORD}"}

targets:
  marquez:
    type: marquez
    url: http://marquez:5000
