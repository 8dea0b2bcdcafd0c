# One container at a time, holding both pgrig and the server. `invoke docker.test` sets the variables.
name: pgrig

services:
  pgrig:
    image: pgrig:${PGRIG_IMAGE_TAG:-18}
    pull_policy: never
    build:
      context: ..
      dockerfile: docker/Dockerfile
      args:
        BASE_IMAGE: ${PGRIG_BASE_IMAGE:-postgres:18}
        USER_ID: ${PGRIG_USER_ID:-1000}
    cpus: ${PGRIG_CPUS:-2}
    shm_size: 1gb
    init: true
    network_mode: none
    volumes:
      - ..:/repo
    environment:
      BENCH_ENVIRONMENT: docker
      BENCH_HOST:
      CEDAR_ORACLE_SEED:
