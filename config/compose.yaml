# PostgreSQL and two instances, at 127.0.0.1:8080 and 127.0.0.1:8081. From the repository root:
#
#   (umask 077; echo "POSTGRES_PASSWORD=$(openssl rand -hex 24)" > config/.env)
#   docker compose -f config/compose.yaml up --build --wait
#   docker compose -f config/compose.yaml exec first draftfence key create --name me --role admin
#
# One instance also prints an API key named "admin" to its log. Use that key, or revoke it.
name: draftfence

x-instance: &instance
  build: ..
  environment:
    DRAFTFENCE_DATABASE: postgres://draftfence@postgres/draftfence
    PGPASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in config/.env}
  depends_on:
    postgres: {condition: service_healthy}
  restart: unless-stopped
  mem_limit: 1g
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  first:
    <<: *instance
    ports: ["127.0.0.1:8080:8080"]

  second:
    <<: *instance
    ports: ["127.0.0.1:8081:8080"]

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: draftfence
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put POSTGRES_PASSWORD in config/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Uses TCP, since the temporary server that initialises the database listens only on a Unix
      # socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, draftfence]
      interval: 2s
      retries: 30

volumes:
  postgres:
