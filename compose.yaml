# POSTGRES_PASSWORD=… docker compose up --build; the API's log then shows your key, once.
x-cautio: &cautio
  image: cautio
  init: true
  restart: unless-stopped
  stop_grace_period: 20s
  volumes:
    - data:/data
  depends_on:
    database:
      condition: service_healthy

x-database: &database
  CAUTIO_DATABASE_URL: postgresql://cautio@database/cautio
  # Apart from the URL, the password needs no escaping.
  PGPASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}

services:
  database:
    image: postgres:17-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: cautio
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set POSTGRES_PASSWORD}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the first start listens on a socket before it is ready.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "cautio"]
      interval: 2s
      retries: 30

  api:
    <<: *cautio
    build: .
    environment:
      <<: *database
      CAUTIO_RUN_JOBS: "false"
      CAUTIO_API_KEYS: ${CAUTIO_API_KEYS:-}
    ports:
      - 127.0.0.1:8000:8000

  worker:
    <<: *cautio
    # The API's build makes the image, and no registry has it.
    pull_policy: never
    command: ["cautio", "worker"]
    environment: *database
    healthcheck:
      disable: true
    deploy:
      replicas: 2

volumes:
  data:
  database:
