# Three doors behind a balancer, with a bucket. docs/operations.md makes ./secrets and ./allowlists.
#
#   sandboxes --> balancer --> door-1, door-2, door-3 --> bucket <-- the operator, on 127.0.0.1:9000
#
# Sandboxes join the network `sandboxes`, and use http://door:8417.

x-hardened: &hardened
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Docker still resolves the services' names, but forwards no others.
  dns: [127.0.0.1]

x-door: &door
  <<: *hardened
  image: ${DOOR_IMAGE:-door}
  networks: [doors, storage]
  stop_grace_period: 60s
  environment:
    DOOR_PASS_KEY_FILE: /run/secrets/pass.key

services:
  # The host's name is the replica's name in the bucket.
  door-1:
    <<: *door
    hostname: door-1
    volumes:
      - state-1:/var/lib/door
      - &config ./door.toml:/etc/door/door.toml:ro
      - &allowlists ./allowlists:/etc/door/allowlists:ro
      - &secrets ./secrets:/run/secrets:ro
  door-2:
    <<: *door
    hostname: door-2
    volumes: ["state-2:/var/lib/door", *config, *allowlists, *secrets]
  door-3:
    <<: *door
    hostname: door-3
    volumes: ["state-3:/var/lib/door", *config, *allowlists, *secrets]

  balancer:
    <<: *hardened
    image: ${HAPROXY_IMAGE:-docker.io/library/haproxy:2.8}
    entrypoint: [haproxy, -f, /haproxy.cfg]
    user: "65532:65532"
    volumes: ["./haproxy.cfg:/haproxy.cfg:ro"]
    ulimits:
      nofile: 20000
    networks:
      doors:
      sandboxes:
        aliases: [door]

  bucket:
    <<: *hardened
    # Built here, unless MINIO_IMAGE names an image that this machine has.
    image: ${MINIO_IMAGE:-localhost/door-minio}
    build: ./minio
    entrypoint: [sh, -c, "mkdir -p /data/door && exec minio server --certs-dir /tmp/certs /data"]
    environment:
      MINIO_ROOT_USER_FILE: /run/secrets/access-key-id
      MINIO_ROOT_PASSWORD_FILE: /run/secrets/secret-access-key
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    tmpfs: [/tmp]
    volumes:
      - bucket:/data
      # Not pass.key: the bucket is not trusted.
      - ./secrets/access-key-id:/run/secrets/access-key-id:ro
      - ./secrets/secret-access-key:/run/secrets/secret-access-key:ro
    ports: ["127.0.0.1:${BUCKET_PORT-9000}:9000"]
    networks: [storage, operator]

networks:
  sandboxes: { internal: true }
  doors: { internal: true }
  storage: { internal: true }
  operator:

volumes:
  state-1:
  state-2:
  state-3:
  bucket:
