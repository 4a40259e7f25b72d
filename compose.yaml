# A cluster on one machine; see docs/cluster.md. Nothing here has a password, so ports are
# published on loopback only.
name: fluxcrawl

x-service: &service
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-fluxcrawl: &fluxcrawl
  <<: *service
  build: .
  init: true
  ulimits:
    nofile: 65536

x-node: &node
  <<: *fluxcrawl
  profiles: [service]
  depends_on:
    kafka: {condition: service_healthy}
    frontier: {condition: service_started}
  stop_grace_period: 45s

services:
  kafka:
    <<: *service
    image: apache/kafka:4.1.1
    user: appuser
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://:9092,CONTROLLER://:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@localhost:9093
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, /opt/kafka/bin/kafka-broker-api-versions.sh, --bootstrap-server, "kafka:9092"]
      interval: 30s
      timeout: 20s
      start_period: 60s

  frontier:
    <<: *fluxcrawl
    command: >-
      frontier serve --dir /data/frontier --address 0.0.0.0:7071
      -c metrics.address=0.0.0.0:9471
    ports: ["127.0.0.1:7071:7071"]
    volumes: ["frontier:/data"]

  worker:
    <<: *fluxcrawl
    command: >-
      run /job
      -c topology.kafka.brokers=kafka:9092
      -c urlfrontier.address=frontier:7071
      -c crawl.dir=/data/crawl
      -c fetchInterval.default=-1
      -c metrics.address=0.0.0.0:9470
    volumes:
      - crawl:/data
      # A bundle, or a flux file that needs nothing beside it.
      - ${JOB:-./configs/crawler.flux}:/job:ro
    deploy:
      replicas: 2
    depends_on:
      kafka: {condition: service_healthy}
      frontier: {condition: service_started}
    # Time to drain (topology.drain.secs) and to close the stores.
    stop_grace_period: 45s
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; urlopen("http://127.0.0.1:9470/healthz")

  # The service, in place of `worker`: docker compose up coordinator service-worker
  coordinator:
    <<: *node
    command: >-
      serve --dir /data/node --roles coordinator --address 0.0.0.0:8080
      -c topology.kafka.brokers=kafka:9092
      -c urlfrontier.address=frontier:7071
      -c service.public.url=http://127.0.0.1:8080
    environment: [FLUXCRAWL_API_KEY, FLUXCRAWL_SECRET_KEY]
    ports: ["127.0.0.1:8080:8080"]
    volumes: ["coordinator:/data"]

  service-worker:
    <<: *node
    command: >-
      serve --dir /data/node --roles worker
      -c topology.kafka.brokers=kafka:9092
      -c urlfrontier.address=frontier:7071
      -c topology.workers=1
    environment: [FLUXCRAWL_SECRET_KEY]
    volumes: [/data]  # Unnamed, so that each replica has its own.
    deploy:
      replicas: 2

  prometheus:
    <<: *service
    image: prom/prometheus:v2.53.0
    user: nobody
    command: --config.file=/etc/prometheus/compose.yml --storage.tsdb.path=/prometheus
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./configs/prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *service
    image: grafana/grafana:11.6.0
    user: "472"
    environment:
      PROMETHEUS_URL: http://prometheus:9090
      FLUXCRAWL_DASHBOARDS: /etc/grafana/dashboards
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/health.json
      # Anyone may look, and nobody can log in with the default password.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./configs/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./configs/grafana/dashboards:/etc/grafana/dashboards:ro

volumes:
  kafka:
  frontier:
  crawl:
  coordinator:
  prometheus:
