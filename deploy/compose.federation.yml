# One site of a federation, behind TLS. Each site runs its own. From the project's folder:
#   export SITE_FOLDER=/path/to/site LINSERVE_ADMIN_KEY=$(openssl rand -hex 24)
#   docker compose --file deploy/compose.federation.yml run --build --rm linserve linserve site-key
# Exchange that key with the other sites, write the file that docs/federation.md describes, and:
#   docker compose --file deploy/compose.federation.yml up --detach
# The folder holds config/federation.toml and tables/, both readable by user 10001, and
# tls/fullchain.pem and tls/privkey.pem, for the name in this site's url.
name: linserve-site

services:
  linserve:
    build: ..
    # The rest of the API stays on this machine.
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      LINSERVE_ADMIN_KEY: ${LINSERVE_ADMIN_KEY:?Set LINSERVE_ADMIN_KEY}
      LINSERVE_FEDERATION: /config/federation.toml
      LINSERVE_SOURCE_ROOT: /tables
    volumes:
      - data:/data
      - ${SITE_FOLDER:?Set SITE_FOLDER}/config:/config:ro
      - ${SITE_FOLDER}/tables:/tables:ro
    # Time for the trainings in hand to finish.
    stop_grace_period: 5m
    restart: unless-stopped

  proxy:
    image: nginx:1.28-alpine
    ports:
      - "443:443"
    volumes:
      - ./nginx.federation.conf:/etc/nginx/conf.d/default.conf:ro
      - ${SITE_FOLDER}/tls:/tls:ro
    depends_on: [linserve]
    restart: unless-stopped

volumes:
  data:
