FROM python:3.11-slim AS build

# Optional parts, comma-separated: `gpu` adds the CUDA libraries, `ray` adds Ray Serve.
ARG EXTRAS=postgres

WORKDIR /source
COPY . .
RUN python -m venv /opt/samovar \
    && /opt/samovar/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"


FROM python:3.11-slim

RUN useradd --uid 10001 --create-home samovar \
    && install --directory --owner samovar --group samovar /cache /data
COPY --from=build /opt/samovar /opt/samovar

# The downloaded model and bodies in transit go in /cache, and saved classifiers in /data.
ENV PATH=/opt/samovar/bin:$PATH \
    TMPDIR=/cache \
    XDG_CACHE_HOME=/cache \
    XDG_DATA_HOME=/data \
    SAMOVAR_HOST=0.0.0.0 \
    SAMOVAR_PORT=8000
VOLUME ["/cache", "/data"]
USER 10001
EXPOSE 8000

# The first start downloads the model.
HEALTHCHECK --interval=15s --timeout=5s --start-period=10m \
    CMD ["python", "-c", "import http.client as h, samovar_server.settings as s; c = h.HTTPConnection('127.0.0.1', s.read_settings().port); c.request('GET', '/health'); exit(c.getresponse().status != 200)"]
CMD ["samovar", "serve"]
