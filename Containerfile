# podman build --tag localhost/numawatch:0.1.0 .
# podman build --tag localhost/numawatch:0.1.0-drop-in --target drop-in .
# Add --platform linux/arm64 for Arm. release/oci_image.py makes the same images with no engine.

FROM docker.io/library/rust:1.95-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends busybox-static
WORKDIR /src
COPY . .
RUN install -D "$(release/static-binary)" /agent/bin/numawatch \
    && install -D /bin/busybox /drop-in/bin/busybox \
    && ln -s numawatch /drop-in/bin/resource-topology-exporter \
    && ln -s numawatch /drop-in/bin/nfd-topology-updater \
    && ln -s busybox /drop-in/bin/sh \
    && ln -s busybox /drop-in/bin/sleep

FROM scratch AS base
COPY --from=build /agent/ /
ENV PATH=/bin
ENTRYPOINT ["/bin/numawatch"]

# Stands in for the image of RTE or nfd-topology-updater. RTE's operator needs a shell, and root by default.
FROM base AS drop-in
COPY --from=build /drop-in/ /
USER 0:0

FROM base AS agent
USER 65532:65532
