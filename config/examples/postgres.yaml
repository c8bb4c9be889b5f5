# Any number of replicas with this same config accept events, and one of them delivers.
# They keep nothing on disk, and make their own tables.
server: {host: 0.0.0.0}
admin: {host: 0.0.0.0, token: "${ADMIN_TOKEN}"}

auth:
  api_keys:
    - {name: spark, key: "${SPARK_KEY}"}

buffer:
  type: postgres
  url: postgresql://gateway@buffer-db.example/lineage?sslmode=verify-full&sslrootcert=/etc/ssl/certs/ca-certificates.crt
  password: "${POSTGRES_PASSWORD}"

targets:
  marquez:
    type: marquez
    url: http://marquez:5000
