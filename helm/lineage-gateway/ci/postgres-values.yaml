mode: postgres
secrets: [lineage-gateway-key, lineage-gateway-database]
config:
  auth:
    api_keys:
      - {name: spark, key_file: /etc/secrets/lineage-gateway-key/api-key}
  buffer: {url_file: /etc/secrets/lineage-gateway-database/url}
  targets:
    marquez: {type: marquez, url: "http://marquez:5000"}
