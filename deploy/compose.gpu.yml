# docker compose -f docker-compose.yml -f deploy/compose.gpu.yml up --build
services:
  samovar:
    build:
      args:
        EXTRAS: gpu,postgres
    environment:
      SAMOVAR_DEVICE: cuda # fail at start rather than fall back to the CPU
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu]
