# A cluster on one machine. Run deploy/make-secrets first; see docs/deploying.md.
name: orchestrator

x-settings:
  - &database_url postgresql://orchestrator:${POSTGRES_PASSWORD:?run deploy/make-secrets}@postgres:5432/orchestrator
  - &broker_url redis://:${REDIS_PASSWORD:?run deploy/make-secrets}@redis:6379/0
  - &worker_token ${WORKER_TOKEN:?run deploy/make-secrets}

x-logging: &logging
  driver: local # rotates, unlike the default

x-service: &service
  build:
    context: .
    dockerfile: deploy/Dockerfile
    args:
      PROVIDERS: ${PROVIDERS:-}
  restart: unless-stopped
  logging: *logging
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-airflow-settings: &airflow_settings # such as a secrets backend, remote logs or StatsD
  - {path: airflow.env, required: false}

x-after-migration: &after_migration
  migrate: {condition: service_completed_successfully}
  redis: {condition: service_healthy}

x-check: &check
  interval: 10s
  timeout: 10s
  start_period: 30s

services:
  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: orchestrator
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run deploy/make-secrets}
      POSTGRES_DB: orchestrator
    networks: [database]
    volumes:
      - postgres:/var/lib/postgresql/data
    shm_size: 256m
    restart: unless-stopped
    logging: *logging
    healthcheck:
      <<: *check
      interval: 2s
      # By TCP: the temporary server of a first start answers only on a socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --port, "5432", --username, orchestrator]

  redis:
    image: redis:7
    # Postgres holds all state, so Redis needs no disk.
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?run deploy/make-secrets}", --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?run deploy/make-secrets}
    restart: unless-stopped
    logging: *logging
    healthcheck:
      <<: *check
      interval: 2s
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *service
    command: [orchestrator, db, migrate]
    environment:
      ORCHESTRATOR_DATABASE_URL: *database_url
    networks: [database]
    depends_on:
      postgres: {condition: service_healthy}
    restart: "no"

  worker-token:
    <<: *service
    command: [orchestrator, tokens, register, compose-workers]
    environment:
      ORCHESTRATOR_DATABASE_URL: *database_url
      ORCHESTRATOR_TOKEN: *worker_token
    networks: [database]
    depends_on:
      migrate: {condition: service_completed_successfully}
    restart: "no"

  coordinator:
    <<: *service
    command: [orchestrator, coordinator]
    env_file: *airflow_settings
    environment:
      ORCHESTRATOR_DATABASE_URL: *database_url
      ORCHESTRATOR_BROKER_URL: *broker_url
      ORCHESTRATOR_LOG_FORMAT: json
    networks: [default, database]
    depends_on: *after_migration
    healthcheck:
      <<: *check
      test: [CMD, orchestrator, health, coordinator]

  server:
    <<: *service
    command: [orchestrator, server, --host, 0.0.0.0, --port, "8080"]
    environment:
      ORCHESTRATOR_DATABASE_URL: *database_url
      ORCHESTRATOR_BROKER_URL: *broker_url
      ORCHESTRATOR_SECRET_KEY: ${ORCHESTRATOR_SECRET_KEY:?run deploy/make-secrets}
      ORCHESTRATOR_PUBLIC_URL: ${ORCHESTRATOR_PUBLIC_URL:-http://127.0.0.1:8080}
      ORCHESTRATOR_FLOWER_URL: ${ORCHESTRATOR_FLOWER_URL:-}
      ORCHESTRATOR_OIDC_ISSUER: ${ORCHESTRATOR_OIDC_ISSUER:-}
      ORCHESTRATOR_OIDC_CLIENT_ID: ${ORCHESTRATOR_OIDC_CLIENT_ID:-}
      ORCHESTRATOR_OIDC_CLIENT_SECRET: ${ORCHESTRATOR_OIDC_CLIENT_SECRET:-}
      ORCHESTRATOR_OIDC_ROLES: ${ORCHESTRATOR_OIDC_ROLES:-}
      ORCHESTRATOR_OIDC_GROUPS_CLAIM: ${ORCHESTRATOR_OIDC_GROUPS_CLAIM:-}
      ORCHESTRATOR_OIDC_SCOPES: ${ORCHESTRATOR_OIDC_SCOPES:-}
      ORCHESTRATOR_LOG_FORMAT: json
    networks: [default, database]
    ports: ["127.0.0.1:8080:8080"]
    depends_on: *after_migration
    healthcheck:
      <<: *check
      interval: 2s # the workers wait for it
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]

  worker:
    <<: *service
    command: [orchestrator, worker, --slots, "${WORKER_SLOTS:-8}"]
    env_file: *airflow_settings
    environment:
      ORCHESTRATOR_URL: http://server:8080
      ORCHESTRATOR_TOKEN: *worker_token
      ORCHESTRATOR_BROKER_URL: *broker_url
      ORCHESTRATOR_LOG_FORMAT: json
    # `up` starts no new container until it has stopped all old ones, which takes as long as the
    # workers drain. With `restart`, they drain first, while these services still run.
    depends_on:
      postgres: {condition: service_healthy, restart: true}
      redis: {condition: service_healthy, restart: true}
      migrate: {condition: service_completed_successfully, restart: true}
      worker-token: {condition: service_completed_successfully, restart: true}
      coordinator: {condition: service_started, restart: true}
      server: {condition: service_healthy, restart: true}
    deploy:
      replicas: ${WORKERS:-2}
    # A worker stops its largest task before it gets to this. With swap it would crawl instead.
    mem_limit: ${WORKER_MEMORY:-4g}
    memswap_limit: ${WORKER_MEMORY:-4g}
    volumes:
      - /var/lib/orchestrator # one for each worker: bundles and their environments
    stop_grace_period: 1h # running tasks finish first
    healthcheck:
      <<: *check
      test: [CMD, orchestrator, health, worker]

  flower:
    <<: *service
    command: [orchestrator, flower, --host, 0.0.0.0, --port, "5555"]
    environment:
      ORCHESTRATOR_URL: http://server:8080
      ORCHESTRATOR_BROKER_URL: *broker_url
      ORCHESTRATOR_FLOWER_URL: ${ORCHESTRATOR_FLOWER_URL:-}
      ORCHESTRATOR_FLOWER_AUTH: admin:${FLOWER_PASSWORD:?run deploy/make-secrets}
      # With this it refuses the password, even before it has reached the server.
      ORCHESTRATOR_OIDC_ISSUER: ${ORCHESTRATOR_OIDC_ISSUER:-}
      ORCHESTRATOR_LOG_FORMAT: json
    ports: ["127.0.0.1:5555:5555"]
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]

networks:
  database: # the workers and Flower are not on it
    internal: true

volumes:
  postgres:
