# Kafka, PostgreSQL, and each service in its own container. Run ./make-secrets first. docs/deploying.md has the steps.
name: counterfoil

x-image: &image
  image: counterfoil:local
  pull_policy: never  # it is built here, by the service `acls`
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-on-kafka: &on-kafka
  <<: *image
  depends_on:
    acls: { condition: service_completed_successfully }
  healthcheck:
    test: [CMD, python, -c, "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8470); c.request('GET', '/readyz'); assert c.getresponse().status == 200"]
    interval: 5s
    start_period: 60s
  restart: unless-stopped

x-on-postgres: &on-postgres
  <<: *on-kafka
  depends_on:
    acls: { condition: service_completed_successfully }
    postgres: { condition: service_healthy }

x-settings: &settings
  COUNTERFOIL_KAFKA: kafka:19092
  COUNTERFOIL_KAFKA_TLS: "off"  # this network does not leave the machine
  COUNTERFOIL_KAFKA_MECHANISM: PLAIN
  COUNTERFOIL_HOST: 0.0.0.0
  COUNTERFOIL_PORT: 8470

x-with-layers: &with-layers
  <<: *settings
  COUNTERFOIL_DATA: /tmp/data  # all that lasts is in PostgreSQL
  COUNTERFOIL_DATABASE: postgresql://layers:${LAYERS_PASSWORD}@postgres:5432/layers

services:
  kafka:
    image: apache/kafka:4.4.0
    ports: ["127.0.0.1:9092:9092"]
    environment:
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      # INSIDE and CONTROLLER ask for no password, and can be reached only from within this container.
      KAFKA_LISTENERS: HOST://0.0.0.0:9092,SERVICES://0.0.0.0:19092,INSIDE://127.0.0.1:29092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: HOST://127.0.0.1:9092,SERVICES://kafka:19092,INSIDE://127.0.0.1:29092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: HOST:SASL_PLAINTEXT,SERVICES:SASL_PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_INTER_BROKER_LISTENER_NAME: INSIDE
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_AUTHORIZER_CLASS_NAME: org.apache.kafka.metadata.authorizer.StandardAuthorizer
      KAFKA_SUPER_USERS: User:admin;User:ANONYMOUS
      KAFKA_LISTENER_NAME_HOST_SASL_ENABLED_MECHANISMS: SCRAM-SHA-512
      # The image reads ___ as a dash.
      KAFKA_LISTENER_NAME_HOST_SCRAM___SHA___512_SASL_JAAS_CONFIG: org.apache.kafka.common.security.scram.ScramLoginModule required;
      KAFKA_LISTENER_NAME_SERVICES_SASL_ENABLED_MECHANISMS: PLAIN
      KAFKA_LISTENER_NAME_SERVICES_PLAIN_SASL_JAAS_CONFIG: >-
        org.apache.kafka.common.security.plain.PlainLoginModule required
        user_admin="${KAFKA_ADMIN_PASSWORD:?run make-secrets}"
        user_ledger="${KAFKA_LEDGER_PASSWORD:?run make-secrets}"
        user_gateway="${KAFKA_GATEWAY_PASSWORD:?run make-secrets}"
        user_request="${KAFKA_REQUEST_PASSWORD:?run make-secrets}"
        user_confirmation="${KAFKA_CONFIRMATION_PASSWORD:?run make-secrets}"
        user_reconciliation="${KAFKA_RECONCILIATION_PASSWORD:?run make-secrets}"
        user_outcomes="${KAFKA_OUTCOMES_PASSWORD:?run make-secrets}"
        user_notary="${KAFKA_NOTARY_PASSWORD:?run make-secrets}";
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "127.0.0.1:29092"]
      interval: 15s
      timeout: 15s
      start_period: 60s
    stop_grace_period: 30s
    restart: unless-stopped

  postgres:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?run make-secrets}
      LAYERS_PASSWORD: ${LAYERS_PASSWORD:?run make-secrets}
    volumes:
      - postgres:/var/lib/postgresql/data
      - ./layers.sql:/docker-entrypoint-initdb.d/layers.sql:ro
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1]
      interval: 5s
      start_period: 60s
    restart: unless-stopped

  acls:  # grants each service its rights, and ends
    <<: *image
    build: { context: .., dockerfile: compose/Dockerfile }
    pull_policy: build
    command: acls --apply ledger gateway request confirmation reconciliation outcomes notary
    environment:
      <<: *settings
      COUNTERFOIL_KAFKA_USERNAME: admin
      COUNTERFOIL_KAFKA_PASSWORD: ${KAFKA_ADMIN_PASSWORD}
    depends_on:
      kafka: { condition: service_healthy }

  ledger:
    <<: *on-kafka
    command: serve ledger
    hostname: ledger  # names its place in the consumer group, which a new container then takes over at once
    environment:
      <<: *settings
      COUNTERFOIL_DATA: /data
      COUNTERFOIL_SECRET: ${LEDGER_SECRET:?run make-secrets}
      COUNTERFOIL_KAFKA_USERNAME: ledger
      COUNTERFOIL_KAFKA_PASSWORD: ${KAFKA_LEDGER_PASSWORD}
    env_file: [{ path: tools.env, required: false }]  # the policy's variables
    volumes: ["ledger:/data"]
    stop_grace_period: 75s  # for calls in flight: keep it above each tool's timeout plus settle_lag

  gateway:
    <<: *on-postgres
    command: serve gateway
    environment:
      <<: *with-layers
      COUNTERFOIL_SECRET: ${LEDGER_SECRET}
      COUNTERFOIL_KAFKA_USERNAME: gateway
      COUNTERFOIL_KAFKA_PASSWORD: ${KAFKA_GATEWAY_PASSWORD}
    ports: ["127.0.0.1:8470:8470"]
    stop_grace_period: 20s  # its last answers can take 12

  request:
    <<: *on-postgres
    command: serve request
    environment:
      <<: *with-layers
      COUNTERFOIL_KAFKA_USERNAME: request
      COUNTERFOIL_KAFKA_PASSWORD: ${KAFKA_REQUEST_PASSWORD}

  confirmation:
    <<: *on-postgres
    command: serve confirmation
    environment:
      <<: *with-layers
      COUNTERFOIL_KAFKA_USERNAME: confirmation
      COUNTERFOIL_KAFKA_PASSWORD: ${KAFKA_CONFIRMATION_PASSWORD}

  reconciliation:
    <<: *on-postgres
    command: serve reconciliation
    environment:
      <<: *with-layers
      COUNTERFOIL_KAFKA_USERNAME: reconciliation
      COUNTERFOIL_KAFKA_PASSWORD: ${KAFKA_RECONCILIATION_PASSWORD}

  outcomes:
    <<: *on-postgres
    command: serve outcomes
    environment:
      <<: *with-layers
      COUNTERFOIL_KAFKA_USERNAME: outcomes
      COUNTERFOIL_KAFKA_PASSWORD: ${KAFKA_OUTCOMES_PASSWORD}

  notary:
    <<: *on-postgres
    command: serve notary
    environment:
      <<: *with-layers
      COUNTERFOIL_KAFKA_USERNAME: notary
      COUNTERFOIL_KAFKA_PASSWORD: ${KAFKA_NOTARY_PASSWORD}

volumes:
  kafka:
  postgres:
  ledger:
