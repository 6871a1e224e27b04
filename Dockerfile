# Any Debian-like base with Python 3.11 or later, and its venv module.
ARG BASE=python:3.13-slim

FROM ${BASE} AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY models models
COPY service service
RUN python3 -m venv /opt/linserve \
    && /opt/linserve/bin/pip install --no-cache-dir --constraint constraints.txt '.[all]'

FROM ${BASE}
RUN useradd --uid 10001 --no-create-home linserve \
    && install -d -o linserve -g linserve -m 700 /data
COPY --from=build /opt/linserve /opt/linserve
ENV PATH=/opt/linserve/bin:$PATH \
    LINSERVE_DATA_DIR=/data \
    MPLCONFIGDIR=/tmp/matplotlib
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=5s --start-period=20s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000); c.request('GET', '/v2/health/ready'); exit(c.getresponse().status != 200)"]
CMD ["linserve", "serve", "--host", "0.0.0.0"]
