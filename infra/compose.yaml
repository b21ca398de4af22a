# Kafka, two workers, an invented feed, Prometheus and Grafana. See docs/deployment.md.
name: tickertide

x-service: &service
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-tickertide: &tickertide
  <<: *service
  build:
    context: ..
    dockerfile: infra/Dockerfile
  init: true
  cap_drop: [ALL]
  depends_on:
    kafka:
      condition: service_healthy
  environment:
    TICKERTIDE_BROKER: kafka:19092
    TICKERTIDE_PREFIX: ${TICKERTIDE_PREFIX:-invented.}
    # On the containers' own network. Only `ports` opens anything to the host.
    TICKERTIDE_WEB_HOST: 0.0.0.0
    TICKERTIDE_METRICS_HOST: 0.0.0.0
    TICKERTIDE_METRICS_PORT: "9464"

x-worker: &worker
  <<: *tickertide
  command: [worker]
  stop_grace_period: 30s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:6066/healthz')"]
    interval: 15s
    timeout: 10s
    start_period: 3m

services:
  kafka:
    <<: *service
    image: apache/kafka:4.1.2
    ports: ["127.0.0.1:9092:9092"]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_LISTENERS: HOST://:9092,CONTAINERS://:19092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,CONTAINERS://kafka:19092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:PLAINTEXT,CONTAINERS:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: "1"
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:19092"]
      interval: 30s
      timeout: 20s
      start_period: 2m

  worker-1:
    <<: *worker
    hostname: worker-1
    ports: ["127.0.0.1:6066:6066"]

  worker-2:
    <<: *worker
    hostname: worker-2
    ports: ["127.0.0.1:6067:6066"]

  # Its prefix is fixed, so that it never writes to a real stream.
  feed:
    <<: *tickertide
    command: [feed, invented, --prefix, invented.]

  prometheus:
    <<: *service
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  # It has no account, and so no password: whoever reaches the port may view and nothing more.
  grafana:
    <<: *service
    image: grafana/grafana:12.1.1
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
    environment:
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/market.json

volumes:
  kafka:
  prometheus:
