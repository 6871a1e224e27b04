# A server whose `source` fits run on a Dask cluster. From the project's folder:
#   export SOURCE_FOLDER=/path/to/tables LINSERVE_ADMIN_KEY=$(openssl rand -hex 24)
#   docker compose --file deploy/compose.dask.yml up --build --detach --scale worker=4
# The folder must be readable by user 10001.
name: linserve-dask

x-linserve: &linserve
  build: ..
  restart: unless-stopped

x-tables: &tables ${SOURCE_FOLDER:?Set SOURCE_FOLDER}:/tables:ro

services:
  linserve:
    <<: *linserve
    ports:
      - "127.0.0.1:8000:8000"
    environment:
      LINSERVE_ADMIN_KEY: ${LINSERVE_ADMIN_KEY:?Set LINSERVE_ADMIN_KEY}
      LINSERVE_SOURCE_ROOT: /tables
      LINSERVE_DASK_ADDRESS: tcp://scheduler:8786
    volumes:
      - data:/data
      - *tables
    networks: [default, cluster]
    # Time for the trainings in hand to finish.
    stop_grace_period: 5m

  scheduler:
    <<: *linserve
    command: [dask, scheduler, --no-dashboard]
    networks: [cluster]
    healthcheck:
      disable: true

  worker:
    <<: *linserve
    # A process for each core, since typing the rows holds the interpreter's lock.
    command: [dask, worker, "tcp://scheduler:8786", --nworkers=-1, --nthreads=1, --no-dashboard]
    volumes:
      - *tables
    networks: [cluster]
    healthcheck:
      disable: true

networks:
  # Dask runs whatever it is sent, so nothing but the server may reach it.
  cluster:
    internal: true

volumes:
  data:
