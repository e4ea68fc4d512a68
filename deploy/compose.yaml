# signoff on one machine, with Kafka, Prometheus and Grafana. Run ./make-secrets.sh first.
name: signoff

# Each role gets only the secrets that it uses.
x-signing: &signing
  SIGNOFF_SIGNING_KEY: ${SIGNOFF_SIGNING_KEY:?run make-secrets.sh}
x-metrics: &metrics
  SIGNOFF_METRICS_TOKEN: ${SIGNOFF_METRICS_TOKEN:?run make-secrets.sh}
x-agents: &agents
  SIGNOFF_AGENT_KEY: ${SIGNOFF_AGENT_KEY:?run make-secrets.sh}
x-people: &people
  SIGNOFF_PERSON_TOKEN: ${SIGNOFF_PERSON_TOKEN:?run make-secrets.sh}

x-signoff: &signoff
  build: {context: .., dockerfile: deploy/Dockerfile}
  environment: *signing
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  # Each copy takes a folder of its own in the volume.
  volumes: ["./compose:/etc/signoff:ro", "state:/var/lib/signoff"]

x-role: &role
  <<: *signoff
  environment: {<<: [*signing, *metrics]}
  restart: unless-stopped
  stop_grace_period: 75s  # calls under way get 50 s to finish
  networks: [kafka, default]
  depends_on:
    topics: {condition: service_completed_successfully}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:9464/readyz', timeout=3)"]
    interval: 10s
    start_period: 2m

services:
  # It asks for no password, so it has no published port, and only signoff's roles share its network.
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    networks: [kafka]
    volumes: ["kafka:/var/lib/kafka/data"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://localhost:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1  # with no replica, only the disk survives a power cut
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_GROUP_COORDINATOR_APPEND_LINGER_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 15s
      timeout: 15s
      start_period: 2m

  topics:
    <<: *signoff
    command: [topics, create]
    networks: [kafka]
    depends_on:
      kafka: {condition: service_healthy}

  gate:
    <<: *role
    command: [run, gate]
    environment: {<<: [*signing, *metrics, *agents]}

  executor:
    <<: *role
    command: [run, executor]
    env_file: [{path: targets.env, required: false}]  # what connectors read as {env.NAME}

  reviewer:
    <<: *role
    command: [run, reviewer]
    env_file: [{path: model.env, required: false}]  # OPENAI_API_KEY or ANTHROPIC_API_KEY

  console:
    <<: *role
    command: [run, console]
    environment: {<<: [*signing, *metrics, *agents, *people]}
    ports: ["127.0.0.1:8080:8080"]

  # It asks for no password either, so it is reached through Grafana.
  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [metrics_token]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    ports: ["127.0.0.1:3000:3000"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run make-secrets.sh}
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/var/lib/grafana/dashboards:ro
      - grafana:/var/lib/grafana

secrets:
  metrics_token: {environment: SIGNOFF_METRICS_TOKEN}

networks:
  kafka: {internal: true}

volumes: {kafka: {}, state: {}, prometheus: {}, grafana: {}}
