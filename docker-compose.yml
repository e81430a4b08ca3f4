# A cluster on one machine. Run deploy/make-secrets first; see docs/deploying.md.
name: orchestrator

x-environment: &environment
  ORCHESTRATOR_DATABASE_URL: postgresql://orchestrator:${POSTGRES_PASSWORD:?see docs/deploying.md}@postgres:5432/orchestrator
  ORCHESTRATOR_BROKER_URL: redis://:${REDIS_PASSWORD:?see docs/deploying.md}@redis:6379/0
  ORCHESTRATOR_SECRET_KEY: ${ORCHESTRATOR_SECRET_KEY:?see docs/deploying.md}
  ORCHESTRATOR_PUBLIC_URL: ${ORCHESTRATOR_PUBLIC_URL:-http://127.0.0.1:8080}
  ORCHESTRATOR_LOG_FORMAT: json

x-logging: &logging
  driver: local # rotates, unlike the default

x-service: &service
  build:
    context: .
    dockerfile: deploy/Dockerfile
  environment: *environment
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy
  restart: unless-stopped
  logging: *logging
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-check: &check
  interval: 10s
  timeout: 10s
  start_period: 30s

services:
  postgres:
    image: postgres:17
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: orchestrator
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?see docs/deploying.md}
      POSTGRES_DB: orchestrator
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
    command: [redis-server, --requirepass, "${REDIS_PASSWORD:?see docs/deploying.md}", --save, ""]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?see docs/deploying.md}
    restart: unless-stopped
    logging: *logging
    healthcheck:
      <<: *check
      interval: 2s
      test: [CMD, redis-cli, -e, -p, "6379", ping]

  migrate:
    <<: *service
    command: [orchestrator, db, migrate]
    depends_on:
      postgres:
        condition: service_healthy
    restart: "no"

  coordinator:
    <<: *service
    command: [orchestrator, coordinator]
    healthcheck:
      <<: *check
      test: [CMD, orchestrator, health, coordinator]

  server:
    <<: *service
    command: [orchestrator, server, --host, 0.0.0.0, --port, "8080"]
    ports: ["127.0.0.1:8080:8080"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8080/health')"]

  worker:
    <<: *service
    command: [orchestrator, worker, --slots, "${WORKER_SLOTS:-8}"]
    deploy:
      replicas: ${WORKERS:-2}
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
      <<: *environment
      ORCHESTRATOR_FLOWER_AUTH: admin:${FLOWER_PASSWORD:?see docs/deploying.md}
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      <<: *check
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5555/healthcheck')"]

volumes:
  postgres:
