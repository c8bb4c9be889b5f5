# HTTPS, with producers that log in at an identity provider, and a vendor that sees less.
server:
  host: 0.0.0.0
  tls:
    cert_file: /etc/secrets/tls/tls.crt
    key_file: /etc/secrets/tls/tls.key

auth:
  jwt:
    jwks_url: https://login.example/.well-known/jwks.json
    issuer: https://login.example/
    audience: lineage-gateway
    job_namespaces_claim: lineage.namespaces

redact:
  keys: ["*licence*"]
  patterns: ["ORCH-[0-9A-F]{16}"]

targets:
  vendor:
    type: openlineage
    url: https://lineage.vendor.example
    headers: {X-Api-Key: "${VENDOR_KEY}"}
    facets: {drop: [sql, spark_properties, "environment*"]}
    max_event_bytes: 1048576

  archive:
    type: file
    path: /var/lib/lineage-gateway/lineage.jsonl
    identifiers: original   # so that it can be sent again, also once there is a rewrite
