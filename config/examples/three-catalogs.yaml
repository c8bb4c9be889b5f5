# One gateway for Gravitino, DataHub and Marquez, each with the dataset names that it expects.
server: {host: 0.0.0.0}
admin: {host: 0.0.0.0, token: "${ADMIN_TOKEN}"}

auth:
  api_keys:
    - {name: spark, key: "${SPARK_KEY}"}
    - {name: airflow, key: "${AIRFLOW_KEY}", job_namespaces: ["airflow*"]}

buffer: {path: /var/lib/lineage-gateway/data}

rewrite:
  metalake: lake
  catalog_mappings: {spark_catalog: hive}
  sources:
    - {namespace: "postgres://orders-db.example:*", name_prefix: "shop.", catalog: orders_pg}

targets:
  gravitino:
    type: gravitino
    url: http://gravitino:8090

  datahub:
    type: datahub
    url: http://datahub-gms:8080
    auth: {type: bearer, token: "${DATAHUB_TOKEN}"}
    orchestrator: spark

  marquez:
    type: marquez
    url: http://marquez:5000
    throttle: {running_seconds: 60}   # streaming jobs report every few seconds
