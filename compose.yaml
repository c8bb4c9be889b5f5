# A first look: two replicas of the gateway on one database, in front of Marquez. See docs/deployment.md.
name: lineage-gateway

x-replica: &replica
  build: .
  environment:
    LINEAGE_GATEWAY_ADMIN__TOKEN: ${LINEAGE_GATEWAY_ADMIN__TOKEN:?choose a token for the console}
    BUFFER_PASSWORD: ${BUFFER_PASSWORD:?choose a password for the database}
  volumes:
    - ./config/compose.yaml:/etc/lineage-gateway/gateway.yaml:ro
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s
  # Not on Marquez: events wait in the buffer until that is up.
  depends_on:
    buffer: {condition: service_healthy}

services:
  gateway-1:
    <<: *replica
    ports:
      - 127.0.0.1:5080:5080   # events
      - 127.0.0.1:5081:5081   # the console

  gateway-2:
    <<: *replica
    ports:
      - 127.0.0.1:5090:5080
      - 127.0.0.1:5091:5081

  # Not Marquez's server, so that events are still accepted while that one is away.
  buffer:
    image: postgres:17
    environment:
      POSTGRES_DB: gateway
      POSTGRES_USER: gateway
      POSTGRES_PASSWORD: ${BUFFER_PASSWORD:?choose a password for the database}
    volumes:
      - buffer-database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=gateway]
      interval: 2s
      retries: 30

  marquez:
    image: marquezproject/marquez:0.51.1
    platform: linux/amd64
    environment:
      MARQUEZ_PORT: "5000"
      MARQUEZ_ADMIN_PORT: "5001"
      POSTGRES_HOST: postgres
      POSTGRES_PORT: "5432"
      SEARCH_ENABLED: "false"
    depends_on:
      postgres: {condition: service_healthy}

  marquez-web:
    image: marquezproject/marquez-web:0.51.1
    platform: linux/amd64
    ports:
      - 127.0.0.1:3000:3000
    environment:
      MARQUEZ_HOST: marquez
      MARQUEZ_PORT: "5000"
      WEB_PORT: "3000"
    depends_on: [marquez]

  postgres:
    image: postgres:14
    environment:   # what Marquez's built-in config logs in with; the port is not published
      POSTGRES_DB: marquez
      POSTGRES_USER: marquez
      POSTGRES_PASSWORD: marquez
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=marquez]
      interval: 2s
      retries: 30

volumes:
  buffer-database:
  postgres:
