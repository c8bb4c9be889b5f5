# Both replicas' config in ../compose.yaml, which publishes these ports on loopback only.
server: {host: 0.0.0.0}
admin: {host: 0.0.0.0, token: "${LINEAGE_GATEWAY_ADMIN__TOKEN}"}
auth: {allow_anonymous: true}
buffer: {type: postgres, url: "postgresql://gateway@buffer/gateway", password: "${BUFFER_PASSWORD}"}
targets:
  marquez: {type: marquez, url: "http://marquez:5000"}
