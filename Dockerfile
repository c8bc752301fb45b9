FROM python:3.13-slim AS build
RUN pip install --no-cache-dir uv
WORKDIR /app
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 UV_PYTHON_DOWNLOADS=never
COPY pyproject.toml uv.lock ./
RUN uv sync --locked --no-dev --no-install-project
COPY README.md LICENSE ./
COPY bot bot
RUN uv sync --locked --no-dev --no-editable

FROM python:3.13-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends fonts-symbola fonts-wqy-microhei gawk iproute2 procps sysstat tini \
        openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /data --no-create-home --shell /usr/sbin/nologin pocketops \
    && install -d -o pocketops -g pocketops -m 700 /data
COPY --from=build /app/.venv /app/.venv
ENV PATH=/app/.venv/bin:$PATH POCKETOPS_HOME=/data HEALTH_LISTEN=9090 PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /app
VOLUME /data
HEALTHCHECK --interval=30s --timeout=5s --start-period=30s CMD ["python", "-c", "import http.client, os; \
c = http.client.HTTPConnection('127.0.0.1', int(os.environ['HEALTH_LISTEN'].rpartition(':')[2])); \
c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
# -s: reap orphans also when the container shares the host's process ids.
ENTRYPOINT ["tini", "-s", "--", "pocketops"]
