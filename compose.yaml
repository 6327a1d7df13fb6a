# UNTESTED: these containers have never been started, as no container engine was at hand.
#
# A cluster on one machine, to try things on. See docs/operations.md.
#   FANFOLD_API_KEY=… FANFOLD_SECRET_KEY=… POSTGRES_PASSWORD=… PROJECT=./desk docker compose up --build
# The password goes into a URL, so use letters and digits.
name: fanfold

x-fanfold: &fanfold
  build: .
  restart: unless-stopped
  stop_grace_period: 35s # longer than drain_timeout
  volumes:
    - ${PROJECT:-./src/fanfold/project/starter/files}:/project:ro
    - cache:/home/fanfold/.cache
  environment:
    FANFOLD_STORE: postgresql://fanfold:${POSTGRES_PASSWORD:?choose a password}@postgres/fanfold
    FANFOLD_TEMPORAL: temporal:7233
    FANFOLD_API_KEY: ${FANFOLD_API_KEY:?choose a key}
    FANFOLD_SECRET_KEY: ${FANFOLD_SECRET_KEY:?choose a key of 32 characters or more}
    FANFOLD_MODEL:
    OPENAI_API_KEY:
    ANTHROPIC_API_KEY:
  depends_on:
    postgres:
      condition: service_healthy
    temporal:
      condition: service_healthy

services:
  serve:
    <<: *fanfold
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *fanfold
    command: [worker, /project]
    deploy:
      replicas: 2

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: fanfold
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fanfold]
      interval: 2s
      retries: 30

  # The development server, in memory: workers find unfinished runs again in PostgreSQL.
  temporal:
    image: temporalio/temporal:1.7.0
    restart: unless-stopped
    command:
      - server
      - start-dev
      - --ip=0.0.0.0
      - --headless
      - --dynamic-config-value=history.transferProcessorMaxPollRPS=10000
    healthcheck:
      test: [CMD, temporal, operator, namespace, describe, --namespace, default]
      interval: 2s
      retries: 30

volumes:
  cache:
  postgres:
