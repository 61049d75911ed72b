# A sandbox's image: any with Python and glibc 2.36 or later, and `door` for `door probe` and `door relay`.
ARG DOOR_IMAGE=door
ARG BASE_IMAGE=python:3.12-slim

FROM ${DOOR_IMAGE} AS door

FROM ${BASE_IMAGE}
COPY --from=door /usr/local/bin/door /usr/local/bin/door
# Where there is no relay, a login shell takes the settings that `door env --out ~/.door` writes.
RUN mkdir -p /home/agent \
    && echo '[ ! -f ~/.door/env.sh ] || . ~/.door/env.sh' >/home/agent/.profile \
    && chown -R 1000:1000 /home/agent
USER 1000:1000
ENV HOME=/home/agent
WORKDIR /home/agent
