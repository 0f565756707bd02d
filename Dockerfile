FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY requirements.lock ./
RUN python3 -m venv /opt/cautio \
    && /opt/cautio/bin/pip install --no-cache-dir --no-deps -r requirements.lock
COPY pyproject.toml README.md ./
COPY app ./app
RUN /opt/cautio/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim-bookworm
RUN useradd --create-home --uid 1000 cautio && install -d -o cautio /data
COPY --from=build /opt/cautio /opt/cautio
USER 1000
WORKDIR /home/cautio
# The kernels stay writable: on another kind of processor, the first start compiles them again.
ENV PATH=/opt/cautio/bin:$PATH \
    NUMBA_CACHE_DIR=/home/cautio/kernels \
    CAUTIO_DATA_DIR=/data \
    CAUTIO_HOST=0.0.0.0
RUN cautio compile
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=10s --start-period=5m CMD ["cautio", "health"]
CMD ["cautio", "serve"]
