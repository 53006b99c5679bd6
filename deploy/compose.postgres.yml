# POSTGRES_PASSWORD=… docker compose -f docker-compose.yml -f deploy/compose.postgres.yml up
services:
  samovar:
    environment:
      SAMOVAR_DATABASE: postgresql://samovar@postgres/samovar
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: samovar
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=samovar]
      interval: 5s
    restart: unless-stopped

volumes:
  postgres:
