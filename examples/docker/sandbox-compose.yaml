# One sandbox, whose only network is its relay's loopback. Each is a Compose project of its own.

services:
  sandbox:
    image: door-sandbox
    command: [tail, -f, /dev/null]
    init: true
    network_mode: service:relay
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 2g
    pids_limit: 1024
    volumes: ["./run/ca.pem:/door/ca.pem:ro"]
    # `door env --proxy` prints these for every client.
    environment:
      DOOR_URL: http://127.0.0.1:8417
      https_proxy: http://127.0.0.1:8418
      http_proxy: http://127.0.0.1:8418
      no_proxy: localhost,127.0.0.1,::1
      SSL_CERT_FILE: /door/ca.pem
      PIP_CERT: /door/ca.pem
      PIP_DISABLE_PIP_VERSION_CHECK: "1"

  relay:
    # Any image with `door` will do. This one has a shell too, with which the harness writes the token.
    image: door-sandbox
    entrypoint: [door, relay, --to=/relay, --token-file=/pass/token]
    network_mode: none
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: [/pass]
    volumes: ["./run/relay:/relay:ro"]
    labels: [door.example-relay]
