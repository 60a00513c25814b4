# A Ray cluster on one machine. See docs/deploy.md.
#   export RAY_AUTH_TOKEN=$(openssl rand -hex 32)
#   docker compose -f docker/compose.yaml up --build --detach
name: fedrl

x-node: &node
  image: fedrl:0.1.0
  init: true
  restart: unless-stopped
  shm_size: 2gb # Ray's object store
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  volumes: ["runs:/runs"]
  environment:
    FEDRL_RUNS: /runs # where submitted jobs write
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?set it to a secret, such as the output of openssl rand -hex 32}
    # Passed on if they are set, for --out s3://...
    AWS_ACCESS_KEY_ID:
    AWS_SECRET_ACCESS_KEY:
    AWS_SESSION_TOKEN:
    AWS_ENDPOINT_URL:
    AWS_REGION:

services:
  head:
    <<: *node
    build: {context: .., dockerfile: docker/Dockerfile}
    command:
      - ray
      - start
      - --block
      - --head
      - --port=6379
      - --dashboard-host=0.0.0.0 # of the container: `ports` decides who can reach it
      - --num-cpus=${FEDRL_NODE_CPUS:-2}
      - --object-store-memory=1000000000
    ports: ["127.0.0.1:8265:8265"]
    healthcheck:
      test: [CMD, ray, health-check, --address=127.0.0.1:6379]
      interval: 15s
      timeout: 15s
      start_period: 60s

  worker:
    <<: *node
    pull_policy: never # the head builds it
    command:
      - ray
      - start
      - --block
      - --address=head:6379
      - --num-cpus=${FEDRL_NODE_CPUS:-2}
      - --object-store-memory=1000000000
    depends_on:
      head: {condition: service_healthy}
    deploy:
      replicas: ${FEDRL_WORKERS:-2}

volumes:
  runs:
