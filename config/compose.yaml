# The gateway's config in ../compose.yaml, which publishes these ports on loopback only.
server: {host: 0.0.0.0}
admin: {host: 0.0.0.0, token: "${LINEAGE_GATEWAY_ADMIN__TOKEN}"}
auth: {allow_anonymous: true}
targets:
  marquez: {type: marquez, url: "http://marquez:5000"}
