services:
  linserve:
    build: .
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      # Left unset, a key is generated. Read it with: docker compose exec linserve linserve key
      LINSERVE_ADMIN_KEY: ${LINSERVE_ADMIN_KEY:-}
      LINSERVE_PREDICT_KEY: ${LINSERVE_PREDICT_KEY:-}
      LINSERVE_METRICS_KEY: ${LINSERVE_METRICS_KEY:-}
      LINSERVE_ADMIN_KEY_PREVIOUS: ${LINSERVE_ADMIN_KEY_PREVIOUS:-}
      LINSERVE_PREDICT_KEY_PREVIOUS: ${LINSERVE_PREDICT_KEY_PREVIOUS:-}
      LINSERVE_METRICS_KEY_PREVIOUS: ${LINSERVE_METRICS_KEY_PREVIOUS:-}
      LINSERVE_ALLOWED_ORIGINS: ${LINSERVE_ALLOWED_ORIGINS:-}
      LINSERVE_ROOT_PATH: ${LINSERVE_ROOT_PATH:-}
      LINSERVE_REQUEST_MEMORY_MB: ${LINSERVE_REQUEST_MEMORY_MB:-}
      LINSERVE_MAX_BODY_MB: ${LINSERVE_MAX_BODY_MB:-}
    volumes:
      - data:/data
    # Time for the trainings in hand to finish.
    stop_grace_period: 5m
    restart: unless-stopped

volumes:
  data:
