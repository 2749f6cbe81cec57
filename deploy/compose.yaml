# PostgreSQL behind pgfan, watched by Prometheus and Grafana. Every port is on loopback only.
#
#   POSTGRES_PASSWORD=secret docker compose -f deploy/compose.yaml up --build
#
#   psql postgres://app:secret@127.0.0.1:6432/app
#   http://127.0.0.1:9432   the status page
#   http://127.0.0.1:3000   the dashboard
name: pgfan

services:
  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: app
      POSTGRES_PASSWORD_FILE: /run/secrets/password
    secrets: [password]
    volumes: ["data:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=app]
      interval: 2s
      retries: 30

  pgfan:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      PGFAN_UPSTREAM: postgres://app@postgres/app
      PGFAN_PASSWORD_FILE: /run/secrets/password
    secrets: [password]
    ports: ["127.0.0.1:6432:6432", "127.0.0.1:9432:9432"]
    cap_drop: [ALL]
    # Above shutdown_timeout.
    stop_grace_period: 45s
    depends_on:
      postgres:
        condition: service_healthy

  prometheus:
    image: prom/prometheus:v2.53.0
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yml:/etc/prometheus/alerts.yml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:11.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/pgfan.json
    volumes:
      - ./monitoring/datasource.yml:/etc/grafana/provisioning/datasources/prometheus.yml:ro
      - ./monitoring/dashboard.json:/etc/grafana/pgfan.json:ro
    ports: ["127.0.0.1:3000:3000"]

secrets:
  password:
    environment: POSTGRES_PASSWORD

volumes:
  data:
