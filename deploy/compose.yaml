# A PACS, every role of reconiq, its stores and its monitoring, on one machine and published on loopback.
#   deploy/make-secrets.sh && docker compose -f deploy/compose.yaml up --build --detach
name: reconiq

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-reconiq: &reconiq
  <<: *confined
  image: reconiq:0.1.0
  pull_policy: never  # `migrate` builds it
  stop_grace_period: 60s

x-http: &http
  RECONIQ_HTTP_HOST: 0.0.0.0
  RECONIQ_HTTP_TOKENS_FILE: /run/secrets/http-tokens

x-grpc: &grpc
  RECONIQ_GRPC_HOST: 0.0.0.0
  RECONIQ_GRPC_TOKENS_FILE: /run/secrets/grpc-tokens

x-database: &database
  RECONIQ_DATABASE_URL: postgresql://reconiq@postgresql:5432/reconiq
  RECONIQ_DATABASE_PASSWORD_FILE: /run/secrets/database-password
  RECONIQ_DATABASE_ACCESSION_KEY_FILE: /run/secrets/accession-key
  RECONIQ_DATABASE_MIGRATE: "false"

# deploy/generate.py writes the address of each model family here.
x-scoring: &scoring
  RECONIQ_SCORING_ADDRESS: detectability:50051
  RECONIQ_SCORING_PERCEPTUAL: perceptual:50052
  RECONIQ_SCORING_TOKEN_FILE: /run/secrets/grpc-tokens

x-pacs: &pacs
  RECONIQ_QUIET_SECONDS: "5"  # Orthanc has already waited, and sends a series in one go
  RECONIQ_REPORTS_DESTINATION: ORTHANC@orthanc:4242

# The roles wait for one another and for the stores, so they need no order. /tmp is a volume, since uploads wait there.
services:
  migrate:
    <<: *reconiq
    build: {context: .., dockerfile: docker/Dockerfile, target: cpu}
    command: [migrate, --wait-seconds, "300"]
    restart: on-failure
    environment: *database
    secrets: [database-password, accession-key]
    volumes: [/tmp]

  gateway:
    <<: *reconiq
    command: [serve, --role, gateway, --http-port, "8081"]
    environment:
      <<: [*http, *database, *pacs]
      RECONIQ_DICOM_HOST: 0.0.0.0
      RECONIQ_DICOM_ALLOW: ORTHANC  # its port is not published
    secrets: [http-tokens, database-password, accession-key]
    volumes: [/tmp, "spool:/var/lib/reconiq/spool"]

  worker:
    <<: *reconiq
    command: [serve, --role, worker, --http-port, "8082"]
    environment:
      <<: [*http, *database, *scoring, *pacs]
      RECONIQ_REDIS_URL_FILE: /run/secrets/redis-url
      RECONIQ_WORKER_TASKS: ${RECONIQ_WORKER_TASKS:-}  # from the shell or deploy/.env
    secrets: [http-tokens, grpc-tokens, database-password, accession-key, redis-url]
    volumes: [/tmp, "spool:/var/lib/reconiq/spool"]

  # Each model family, as deploy/generate.py writes it.
  detectability:
    <<: *reconiq
    command: [serve, --role, detectability, --http-port, "8083", --grpc-port, "50051"]
    environment:
      <<: [*http, *grpc]
    secrets: [http-tokens, grpc-tokens]
    volumes: [/tmp, "models:/var/lib/reconiq/models"]
    ports: ["127.0.0.1:50051:50051"]

  perceptual:
    <<: *reconiq
    command: [serve, --role, perceptual, --http-port, "8084", --grpc-port, "50052"]
    environment:
      <<: [*http, *grpc]
    secrets: [http-tokens, grpc-tokens]
    volumes: [/tmp, "models:/var/lib/reconiq/models"]
    ports: ["127.0.0.1:50052:50052"]

  # End of the families.

  web:
    <<: *reconiq
    command: [serve, --role, web, --http-port, "8080", --grpc-port, "50053"]
    environment:
      <<: [*http, *grpc, *database, *scoring]
    secrets: [http-tokens, grpc-tokens, database-password, accession-key]
    volumes: [/tmp]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:50053:50053"]

  postgresql:
    <<: *confined
    image: postgres:17-bookworm
    user: "999:999"
    environment:
      PGDATA: /var/lib/postgresql/data/reconiq
      POSTGRES_USER: reconiq
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    secrets: [database-password]
    volumes: ["postgresql:/var/lib/postgresql/data"]
    tmpfs: [/tmp, "/var/run/postgresql:uid=999"]
    shm_size: 256m

  redis:
    <<: *confined
    image: redis:7.2-bookworm
    user: "999:999"
    command:
      - sh
      - -c
      - exec redis-server --requirepass "$$(cat /run/secrets/redis-password)" --save "" --maxmemory 256mb --maxmemory-policy volatile-lru
    secrets: [redis-password]

  orthanc:
    <<: *confined
    image: jodogne/orthanc:1.12.6
    command: [/config]
    secrets: [{source: orthanc-users, target: /config/users.json}]
    volumes:
      - ./orthanc/orthanc.json:/config/orthanc.json:ro
      - ./orthanc/route-to-reconiq.lua:/config/route-to-reconiq.lua:ro
      - orthanc:/var/lib/orthanc/db
      - /tmp
    ports: ["127.0.0.1:4242:4242", "127.0.0.1:8042:8042"]

  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    command: [--config.file=/etc/prometheus/prometheus.yml, --storage.tsdb.path=/prometheus, --storage.tsdb.retention.time=90d]
    secrets: [metrics-token]
    volumes:
      - ./prometheus/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro
      - prometheus:/prometheus
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/secrets/grafana-password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/reconiq.json
      # Nothing leaves the site.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    secrets: [grafana-password]
    volumes:
      - ./grafana/datasource.yml:/etc/grafana/provisioning/datasources/reconiq.yml:ro
      - ./grafana/provider.yml:/etc/grafana/provisioning/dashboards/reconiq.yml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/reconiq.json:ro
      - grafana:/var/lib/grafana
    tmpfs: [/tmp]
    ports: ["127.0.0.1:3000:3000"]

volumes: {spool: {}, models: {}, postgresql: {}, orthanc: {}, prometheus: {}, grafana: {}}

secrets:
  accession-key: {file: secrets/accession-key}
  database-password: {file: secrets/database-password}
  grafana-password: {file: secrets/grafana-password}
  grpc-tokens: {file: secrets/grpc-tokens}
  http-tokens: {file: secrets/http-tokens}
  metrics-token: {file: secrets/metrics-token}
  orthanc-users: {file: secrets/orthanc-users.json}
  redis-password: {file: secrets/redis-password}
  redis-url: {file: secrets/redis-url}
