# groundmill on one machine with GPUs. See docs/guides/deploying.md.
name: groundmill

x-groundmill: &groundmill
  image: ${GROUNDMILL_IMAGE:-groundmill:0.1.0}
  pull_policy: never
  restart: unless-stopped

x-ray-node: &ray-node
  <<: *groundmill
  shm_size: ${SHARED_MEMORY:-16gb}  # Ray's object store, NCCL and vLLM
  ulimits: {nofile: 65536}
  stop_grace_period: 1m
  volumes:
    - type: bind
      source: ${WORKSPACE_FOLDER:?name the folder that holds groundmill.yaml}
      target: /workspace
      bind: {create_host_path: false}
    - type: bind
      source: ${DATASETS_FOLDER:?name the folder that holds the datasets}
      target: /data
      read_only: true
      bind: {create_host_path: false}
    - cache:/home/groundmill/.cache

x-ray-environment: &ray-environment
  RAY_ADDRESS: ray-head:6379
  RAY_AUTH_MODE: token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?make one with openssl rand -hex 32}
  AWS_EC2_METADATA_DISABLED: ${AWS_EC2_METADATA_DISABLED:-true}
  # Passed on only if they are set.
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_REGION:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:
  HF_TOKEN:

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_DB: prefect
      POSTGRES_PASSWORD: &postgres-password ${POSTGRES_PASSWORD:?make one with openssl rand -hex 32}
    volumes: [postgres:/var/lib/postgresql/data]
    networks: [database]
    healthcheck:
      # Over TCP, because the server that sets up a new database answers on the socket and then stops.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=prefect]
      interval: 5s
      start_period: 1m

  prefect:
    <<: *groundmill
    command: [prefect, server, start, --host=0.0.0.0, --port=4200]
    environment:
      PREFECT_SERVER_API_AUTH_STRING: &prefect-login ${PREFECT_API_AUTH_STRING:?give it as USER:PASSWORD}
      PREFECT_SERVER_DATABASE_DRIVER: postgresql+asyncpg
      PREFECT_SERVER_DATABASE_HOST: postgres
      PREFECT_SERVER_DATABASE_PORT: "5432"
      PREFECT_SERVER_DATABASE_NAME: prefect
      PREFECT_SERVER_DATABASE_USER: prefect
      PREFECT_SERVER_DATABASE_PASSWORD: *postgres-password
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui  # the default is in site-packages, which only root can write
    ports: ["${PREFECT_BIND_ADDRESS:-127.0.0.1}:${PREFECT_HOST_PORT:-4200}:4200"]
    networks: [default, database]
    depends_on:
      postgres: {condition: service_healthy}
    healthcheck:
      test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:4200/api/health')"]
      interval: 10s
      start_period: 3m

  # Also runs Prefect's process worker, and so every flow.
  ray-head:
    <<: *ray-node
    command: [start-head, ray, start, --head, --block, --port=6379, --num-gpus=0, --include-dashboard=false]
    environment:
      <<: *ray-environment
      PREFECT_API_URL: http://prefect:4200/api
      PREFECT_API_AUTH_STRING: *prefect-login
      WAIT_FOR_GPUS: ${GPUS:-8}
    depends_on:
      prefect: {condition: service_healthy}
    healthcheck:
      test: [CMD, ray, health-check, --address=ray-head:6379]
      interval: 30s
      start_period: 2m

  # Holds every GPU. A run starts vLLM here when it needs it, and so training has them all afterwards.
  ray-worker:
    <<: *ray-node
    command: [ray, start, --block, --address=ray-head:6379]
    environment: *ray-environment
    depends_on:
      ray-head: {condition: service_healthy}
    deploy:
      resources:
        reservations:
          devices:
            # Replicas of this service would each count the same GPUs.
            - {driver: nvidia, capabilities: [gpu], count: "${GPUS:-8}"}

networks:
  database: {internal: true}

volumes:
  cache:
  postgres:
