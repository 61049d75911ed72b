# The door. Sandboxes share no network with it: each has a relay, in sandbox-compose.yaml. Start both with ./up.
name: door

services:
  door:
    image: ${DOOR_IMAGE:-door}
    container_name: door
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    volumes:
      # The folder, since the mount of a single file would not follow an editor that replaces it.
      - .:/etc/door:ro
      - state:/var/lib/door
      - ./run/relay:/var/lib/door/relay

volumes:
  state: {}
