# Two Headway nodes on Kafka and PostgreSQL, on one machine. See docs/operations.md.
name: headway

x-database-password: &database-password ${POSTGRES_PASSWORD:?there is no default, so put a long random text in .env as docs/operations.md shows}
x-admin-token: &admin-token ${HEADWAY_ADMIN_TOKEN:?there is no default, so put a long random text in .env as docs/operations.md shows}

x-node: &node
  build: .
  restart: unless-stopped
  environment:
    HEADWAY_KAFKA: kafka:9092
    # The password is not in the URL, where some characters would need escaping.
    HEADWAY_DATABASE: postgresql://headway@postgres:5432/headway
    PGPASSWORD: *database-password
    HEADWAY_ADMIN_TOKEN: *admin-token
    HEADWAY_SECRETS_KEY: ${HEADWAY_SECRETS_KEY:?there is no default, so put a long random text in .env as docs/operations.md shows}
    HEADWAY_DRAIN_TIMEOUT_S: 20
    # For client commands, as in: docker compose exec headway-1 headway lanes
    HEADWAY_TOKEN: *admin-token
  # The drain, and 5 s to exit. The health check is the image's.
  stop_grace_period: 25s
  depends_on:
    kafka: {condition: service_healthy}
    postgres: {condition: service_healthy}
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  headway-1:
    <<: *node
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:1883:1883"]

  headway-2:
    <<: *node
    ports: ["127.0.0.1:8081:8080", "127.0.0.1:1884:1883"]

  kafka:
    image: apache/kafka:4.1.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: 0
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 0@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      # A lone broker has no replica to fall back on, so it must reach the disk before it answers.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 1
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
    volumes: ["kafka:/var/lib/kafka/data"]
    stop_grace_period: 30s
    healthcheck:
      # Kafka's own tools would start a JVM for each check.
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 60s

  postgres:
    image: postgres:17
    restart: unless-stopped
    # Making new WAL segments holds up commits, so keep enough of them for reuse.
    command: [postgres, -c, min_wal_size=1GB, -c, max_wal_size=4GB]
    environment:
      POSTGRES_USER: headway
      POSTGRES_DB: headway
      POSTGRES_PASSWORD: *database-password
    volumes: ["postgres:/var/lib/postgresql/data"]
    shm_size: 256mb
    stop_grace_period: 30s
    healthcheck:
      # Over TCP, since the server that sets up a new volume listens only on its socket.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, headway]
      interval: 5s
      start_period: 60s

  prometheus:
    image: prom/prometheus:v3.5.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./compose/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./helm/headway/files/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - prometheus:/prometheus
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:9090/-/ready"]
      interval: 10s
      start_period: 30s

  grafana:
    image: grafana/grafana:12.1.0
    profiles: [monitoring]
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      # Viewing needs no login, and there is no admin account with a known password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/headway.json
    volumes:
      - ./compose/grafana-datasources.yaml:/etc/grafana/provisioning/datasources/headway.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/headway.yaml:ro
      - ./helm/headway/files/dashboard.json:/etc/grafana/dashboards/headway.json:ro
      - grafana:/var/lib/grafana
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      interval: 10s
      start_period: 60s

volumes:
  kafka:
  postgres:
  prometheus:
  grafana:
