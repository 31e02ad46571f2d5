# Two regions on one machine, with TLS everywhere and tokens. See docs/install.md.
name: geminga

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ['no-new-privileges:true']
  logging: { driver: local }

x-service: &service
  <<: *confined
  image: geminga:local
  # It is built here. The name on a registry would be a stranger's.
  pull_policy: never
  # As process 1, Node would ignore a signal that comes before its handlers.
  init: true
  restart: unless-stopped
  # Longer than a broker's drain and stop.
  stop_grace_period: 40s

x-etcd: &etcd
  <<: *confined
  image: quay.io/coreos/etcd:v3.5.21
  user: '1000:1000'
  restart: unless-stopped
  depends_on: { secrets: { condition: service_completed_successfully } }

x-etcd-settings: &etcd-settings
  ETCD_DATA_DIR: /var/lib/etcd/data
  ETCD_LISTEN_CLIENT_URLS: https://0.0.0.0:2379
  ETCD_CERT_FILE: /etc/geminga/etcd.pem
  ETCD_KEY_FILE: /etc/geminga/etcd.key
  ETCD_TRUSTED_CA_FILE: /etc/geminga/internal-ca.pem
  ETCD_CLIENT_CERT_AUTH: 'true'
  ETCD_ENABLE_GRPC_GATEWAY: 'false'
  ETCD_AUTO_COMPACTION_MODE: periodic
  ETCD_AUTO_COMPACTION_RETENTION: 5m
  ETCD_QUOTA_BACKEND_BYTES: '8589934592'

x-settings: &settings
  GEMINGA_HOST: 0.0.0.0
  GEMINGA_ETCD_WAIT_SECONDS: 60
  GEMINGA_INTERNAL_TLS_CERT: /etc/geminga/service.pem
  GEMINGA_INTERNAL_TLS_KEY: /etc/geminga/service.key
  GEMINGA_INTERNAL_TLS_CA: /etc/geminga/internal-ca.pem

x-broker-settings: &broker-settings
  GEMINGA_TLS_CERT: /etc/geminga/broker.pem
  GEMINGA_TLS_KEY: /etc/geminga/broker.key
  GEMINGA_AUTH_PUBLIC_KEY: /etc/geminga/token-public.pem
  GEMINGA_SUPER_USER_ROLES: admin
  # For the health check.
  NODE_EXTRA_CA_CERTS: /etc/geminga/clients-ca.pem

x-link-settings: &link-settings
  GEMINGA_TLS_CERT: /etc/geminga/link.pem
  GEMINGA_TLS_KEY: /etc/geminga/link.key
  GEMINGA_TLS_CA: /etc/geminga/links-ca.pem

x-broker-health: &broker-health
  test:
    - CMD
    - node
    - --eval
    - "fetch('https://localhost:8443/admin/v2/brokers/ready').then(({ ok }) => process.exit(ok ? 0 : 1))"
  interval: 10s
  start_period: 90s

x-east: &east
  <<: *service
  networks: [east]
  depends_on: [east-etcd]
  environment: &east-settings
    <<: *settings
    GEMINGA_REGION: east
    GEMINGA_ETCD: https://east-etcd:2379

x-west: &west
  <<: *service
  networks: [west]
  depends_on: [west-etcd]
  environment: &west-settings
    <<: *settings
    GEMINGA_REGION: west
    GEMINGA_ETCD: https://west-etcd:2379

services:
  # Runs once at each "up", as root, to hand the files to the services' user.
  secrets:
    <<: *confined
    image: geminga:local
    build: .
    pull_policy: build
    user: '0:0'
    cap_add: [CHOWN, DAC_OVERRIDE]
    network_mode: none
    working_dir: /volumes
    entrypoint: [sh, /secrets.sh, '1000:1000']
    volumes:
      - ./infra/compose/secrets.sh:/secrets.sh:ro
      - authority:/volumes/authority
      - client:/volumes/client
      - east-secrets:/volumes/east
      - west-secrets:/volumes/west
      - east-etcd:/volumes/east-etcd
      - west-etcd:/volumes/west-etcd

  east-etcd:
    <<: *etcd
    networks: [east]
    environment:
      <<: *etcd-settings
      ETCD_ADVERTISE_CLIENT_URLS: https://east-etcd:2379
      ETCD_CLIENT_CERT_ALLOWED_HOSTNAME: east.services.geminga.internal
    volumes: ['east-secrets:/etc/geminga:ro', 'east-etcd:/var/lib/etcd']
  east-bookie-1:
    <<: *east
    command: bookie --advertised-host east-bookie-1 --data-dir /var/lib/geminga/bookie
    volumes: ['east-secrets:/etc/geminga:ro', 'east-bookie-1:/var/lib/geminga']
  east-bookie-2:
    <<: *east
    command: bookie --advertised-host east-bookie-2 --data-dir /var/lib/geminga/bookie
    volumes: ['east-secrets:/etc/geminga:ro', 'east-bookie-2:/var/lib/geminga']
  east-bookie-3:
    <<: *east
    command: bookie --advertised-host east-bookie-3 --data-dir /var/lib/geminga/bookie
    volumes: ['east-secrets:/etc/geminga:ro', 'east-bookie-3:/var/lib/geminga']
  east-broker:
    <<: *east
    command: broker --advertised-host east-broker
    environment:
      <<: [*east-settings, *broker-settings]
      GEMINGA_ADVERTISED_LISTENERS: host:pulsar+ssl://localhost:6651,host:https://localhost:8443
    networks: [east, clients]
    ports: ['127.0.0.1:6651:6651', '127.0.0.1:8443:8443']
    healthcheck: *broker-health
    volumes: ['east-secrets:/etc/geminga:ro']
  east-replicator:
    <<: *east
    command: replicator --advertised-host east-replicator --peers west=west-replicator:6670
    environment:
      <<: [*east-settings, *link-settings]
    networks: [east, link]
    volumes: ['east-secrets:/etc/geminga:ro']
  east-offloader:
    <<: *east
    command: offloader --advertised-host east-offloader --bucket-dir /var/lib/geminga/bucket
    volumes: ['east-secrets:/etc/geminga:ro', 'bucket:/var/lib/geminga']

  west-etcd:
    <<: *etcd
    networks: [west]
    environment:
      <<: *etcd-settings
      ETCD_ADVERTISE_CLIENT_URLS: https://west-etcd:2379
      ETCD_CLIENT_CERT_ALLOWED_HOSTNAME: west.services.geminga.internal
    volumes: ['west-secrets:/etc/geminga:ro', 'west-etcd:/var/lib/etcd']
  west-bookie-1:
    <<: *west
    command: bookie --advertised-host west-bookie-1 --data-dir /var/lib/geminga/bookie
    volumes: ['west-secrets:/etc/geminga:ro', 'west-bookie-1:/var/lib/geminga']
  west-bookie-2:
    <<: *west
    command: bookie --advertised-host west-bookie-2 --data-dir /var/lib/geminga/bookie
    volumes: ['west-secrets:/etc/geminga:ro', 'west-bookie-2:/var/lib/geminga']
  west-bookie-3:
    <<: *west
    command: bookie --advertised-host west-bookie-3 --data-dir /var/lib/geminga/bookie
    volumes: ['west-secrets:/etc/geminga:ro', 'west-bookie-3:/var/lib/geminga']
  west-broker:
    <<: *west
    command: broker --advertised-host west-broker
    environment:
      <<: [*west-settings, *broker-settings]
      GEMINGA_ADVERTISED_LISTENERS: host:pulsar+ssl://localhost:6652,host:https://localhost:8444
    networks: [west, clients]
    ports: ['127.0.0.1:6652:6651', '127.0.0.1:8444:8443']
    healthcheck: *broker-health
    volumes: ['west-secrets:/etc/geminga:ro']
  west-replicator:
    <<: *west
    command: replicator --advertised-host west-replicator --peers east=east-replicator:6670
    environment:
      <<: [*west-settings, *link-settings]
    networks: [west, link]
    volumes: ['west-secrets:/etc/geminga:ro']
  west-offloader:
    <<: *west
    command: offloader --advertised-host west-offloader --bucket-dir /var/lib/geminga/bucket
    volumes: ['west-secrets:/etc/geminga:ro', 'bucket:/var/lib/geminga']

networks:
  east: { internal: true }
  west: { internal: true }
  link: { internal: true }
  clients:

volumes:
  authority:
  client:
  bucket:
  east-secrets:
  east-etcd:
  east-bookie-1:
  east-bookie-2:
  east-bookie-3:
  west-secrets:
  west-etcd:
  west-bookie-1:
  west-bookie-2:
  west-bookie-3:
