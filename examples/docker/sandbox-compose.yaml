# One sandbox, with a network of its own and a relay as the only way out. Each is a Compose project of its own.
# The `x-` keys are for Inspect, which runs this same file.

services:
  sandbox:
    image: door-sandbox
    x-default: true
    x-local: true
    command: [tail, -f, /dev/null]
    init: true
    # Raw sockets would let it forge packets for the host, whatever its routes say.
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 2g
    pids_limit: 1024
    # Docker's resolver then passes unknown names to this address inside the sandbox, where nothing listens.
    dns: [127.0.0.1]
    networks: [inside]
    depends_on: [relay]

  relay:
    image: ${RELAY_IMAGE:-alpine/socat}
    x-local: true
    entrypoint: [socat, "TCP-LISTEN:8417,fork,reuseaddr,backlog=256,nodelay", "TCP:door:8417,nodelay"]
    user: "65534"
    init: true
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    pids_limit: 1100
    # A container inherits the host's setting, with which it would route between its two networks.
    sysctls:
      net.ipv4.ip_forward: "0"
    networks: [inside, relays]

networks:
  inside:
    internal: true
    driver_opts:
      # Otherwise the host has an address here, and the sandbox reaches whatever the host listens on.
      com.docker.network.bridge.inhibit_ipv4: "true"
  relays:
    name: door-relays
    external: true
