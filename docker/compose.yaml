# The service, a worker, PostgreSQL, and an Orthanc that forwards every image that it is given.
# docs/operations.md has the commands.
name: cxr-triage

x-confined: &confined
  restart: unless-stopped
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-cxr-triage: &cxr-triage
  <<: *confined
  build:
    context: ..
    dockerfile: docker/Dockerfile
  environment:
    CXR_TRIAGE_DATABASE_URL: postgresql://cxr_triage@postgres/cxr_triage
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    CXR_TRIAGE_PEERS_FILE: /etc/peers.toml
  volumes:
    - data:/data
    - backups:/backups
    - ./peers.toml:/etc/peers.toml:ro
  depends_on:
    postgres:
      condition: service_healthy
  # Longer than the service gives its open requests and running steps.
  stop_grace_period: 90s

services:
  service:
    <<: *cxr-triage
    ports: ["127.0.0.1:8000:8000"]
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - >-
          import http.client;
          probe = http.client.HTTPConnection("127.0.0.1", 8000);
          probe.request("GET", "/readyz");
          raise SystemExit(probe.getresponse().status != 200)
      start_period: 60s

  worker:
    <<: *cxr-triage
    command: [worker]

  postgres:
    # The same major version as the image's pg_dump.
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: cxr_triage
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in docker/.env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      # Over TCP, which the server that only initialises the database does not answer.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=cxr_triage]
      interval: 3s
      start_period: 60s

  orthanc:
    <<: *confined
    build: orthanc
    environment:
      ORTHANC_PASSWORD: ${ORTHANC_PASSWORD:?set it in docker/.env}
    ports: ["127.0.0.1:8042:8042"]
    volumes: ["archive:/archive"]
    depends_on:
      service:
        condition: service_healthy

networks:
  default:
    ipam:
      config: [{subnet: 172.29.112.0/24}]

volumes:
  archive:
  backups:
  data:
  postgres:
