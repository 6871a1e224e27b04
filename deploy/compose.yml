# Replicas behind a proxy, sharing PostgreSQL and nothing else. From the project's folder:
#   export POSTGRES_PASSWORD=$(openssl rand -hex 24) LINSERVE_ADMIN_KEY=$(openssl rand -hex 24)
#   docker compose --file deploy/compose.yml up --build --detach
name: linserve-replicas

services:
  proxy:
    image: nginx:1.28-alpine
    ports:
      - "127.0.0.1:8000:8000"
    volumes:
      - ./nginx.conf:/etc/nginx/conf.d/default.conf:ro
    depends_on:
      linserve:
        condition: service_healthy
    restart: unless-stopped

  linserve:
    build: ..
    environment:
      LINSERVE_DATABASE_URL: postgresql://linserve@database/linserve
      # Apart from the URL, where some characters would need escaping.
      PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
      LINSERVE_ADMIN_KEY: ${LINSERVE_ADMIN_KEY:?Set LINSERVE_ADMIN_KEY}
      LINSERVE_PREDICT_KEY: ${LINSERVE_PREDICT_KEY:-}
      LINSERVE_METRICS_KEY: ${LINSERVE_METRICS_KEY:-}
      LINSERVE_ADMIN_KEY_PREVIOUS: ${LINSERVE_ADMIN_KEY_PREVIOUS:-}
      LINSERVE_PREDICT_KEY_PREVIOUS: ${LINSERVE_PREDICT_KEY_PREVIOUS:-}
      LINSERVE_METRICS_KEY_PREVIOUS: ${LINSERVE_METRICS_KEY_PREVIOUS:-}
      LINSERVE_ALLOWED_ORIGINS: ${LINSERVE_ALLOWED_ORIGINS:-}
      LINSERVE_ROOT_PATH: ${LINSERVE_ROOT_PATH:-}
      LINSERVE_REQUEST_MEMORY_MB: ${LINSERVE_REQUEST_MEMORY_MB:-}
      LINSERVE_MAX_BODY_MB: ${LINSERVE_MAX_BODY_MB:-}
    deploy:
      replicas: 2
    # Time for the trainings in hand to finish.
    stop_grace_period: 5m
    depends_on:
      database:
        condition: service_healthy
    restart: unless-stopped

  database:
    image: postgres:17
    environment:
      POSTGRES_USER: linserve
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it first sets itself up, the server answers only on its socket.
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=linserve"]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  database:
