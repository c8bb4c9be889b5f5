# The shared service, with every option on.
secrets: [lineage-gateway-key, lineage-gateway-admin]
config:
  admin:
    token_file: /etc/secrets/lineage-gateway-admin/token
  auth:
    api_keys:
      - {name: spark, key_file: /etc/secrets/lineage-gateway-key/api-key}
  targets:
    marquez: {type: marquez, url: "http://marquez:5000"}
ingress: {enabled: true, className: nginx, host: lineage.example, tlsSecretName: lineage-tls}
networkPolicy:
  enabled: true
  adminFrom:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: monitoring}
serviceMonitor: {enabled: true}
prometheusRule: {enabled: true}
grafanaDashboard: {enabled: true}
