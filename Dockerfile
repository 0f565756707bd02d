FROM python:3.12-slim AS build
WORKDIR /source
COPY requirements.lock ./
RUN python -m venv /opt/cautio && /opt/cautio/bin/pip install --no-cache-dir -r requirements.lock
COPY pyproject.toml README.md ./
COPY app ./app
RUN /opt/cautio/bin/pip install --no-cache-dir --no-deps .

FROM python:3.12-slim
COPY --from=build /opt/cautio /opt/cautio
RUN useradd --create-home --uid 1000 cautio && install -d -o cautio /data
USER 1000
ENV PATH=/opt/cautio/bin:$PATH NUMBA_CACHE_DIR=/home/cautio/kernels \
    CAUTIO_HOST=0.0.0.0 CAUTIO_DATA_DIR=/data
RUN cautio compile
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=3m \
    CMD ["python", "-c", "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]
CMD ["cautio", "serve"]
