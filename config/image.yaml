# The container image's config, until you mount your own over /etc/lineage-gateway/gateway.yaml.
server: {host: 0.0.0.0}
admin: {host: 0.0.0.0, token_file: ./admin-token}   # the image makes that file when it first runs
auth:
  api_keys:
    - {name: default, key: "${LINEAGE_GATEWAY_API_KEY}"}
targets:
  archive: {type: file, path: data/lineage.jsonl, identifiers: original}
