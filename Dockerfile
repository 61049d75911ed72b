# The door as an unprivileged user, who writes only to the volume /var/lib/door. See docs/operations.md.

# Needs cargo and a C compiler; with BINARY, only sh and install.
ARG BUILD_IMAGE=docker.io/library/rust:1.95-bookworm
# Needs a glibc no older than the build's, libgcc_s, and root certificates.
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12

FROM ${BUILD_IMAGE} AS build
# A door that is already built, such as dist/door, to take in place of compiling one.
ARG BINARY
COPY . /source
RUN cd /source \
    && { [ -n "$BINARY" ] || cargo build --profile production --locked --no-default-features --features conda,fleet; } \
    && install -D -m 0755 "${BINARY:-target/production/door}" /image/usr/local/bin/door \
    && install -D -m 0644 deploy/door.toml /image/etc/door/door.toml \
    && install -d -m 0700 -o 65532 -g 65532 /image/var/lib/door \
    && install -d -m 0755 -o 65532 -g 65532 /image/var/lib/door/relay

FROM ${RUNTIME_IMAGE}
COPY --from=build /image /
ENV DOOR_CONFIG=/etc/door/door.toml
USER 65532:65532
VOLUME /var/lib/door
EXPOSE 8417
ENTRYPOINT ["/usr/local/bin/door"]
CMD ["serve"]
