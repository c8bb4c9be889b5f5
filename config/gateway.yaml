# Runs as it is, with no backend: `make run`, then `lineage-gateway send config/spark-event.json`.
# The rules are in docs/configuration.md, and real set-ups in config/examples/.

server:
  host: 127.0.0.1   # any other address needs an `auth` block
  port: 5080        # jobs set transport.url to http://127.0.0.1:5080

admin:
  host: 127.0.0.1
  port: 5081        # the console, and /metrics

buffer:
  type: sqlite
  path: ./data

# Gives datasets Gravitino's names. Without this block they pass unchanged.
rewrite:
  metalake: demo_metalake
  catalog_mappings:
    spark_catalog: hive
  sources:
    - {namespace: "postgres://orders-db.example:*", name_prefix: "shop.", catalog: orders_pg}

targets:
  # Keeps every event under the names that its producer gave, so that it can be sent again.
  archive:
    type: file
    path: ./data/lineage.jsonl
    identifiers: original

  # Stands in for a catalog, to show the rewrite. Remove it once you have one.
  renamed:
    type: file
    path: ./data/renamed.jsonl

  # Uncomment a target and save: the running gateway picks it up.
  # gravitino:
  #   type: gravitino
  #   url: http://localhost:8090
  # datahub:
  #   type: datahub
  #   url: http://localhost:8080
  # marquez:
  #   type: marquez
  #   url: http://localhost:5000
