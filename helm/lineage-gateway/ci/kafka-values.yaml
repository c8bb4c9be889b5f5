mode: kafka
secrets: [lineage-gateway-key]
config:
  auth:
    api_keys:
      - {name: spark, key_file: /etc/secrets/lineage-gateway-key/api-key}
  buffer:
    bootstrap_servers: ["kafka:9092"]
    partitions: 1
  targets:
    marquez: {type: marquez, url: "http://marquez:5000"}
autoscaling: {enabled: true}
