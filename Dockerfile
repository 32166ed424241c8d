# A Debian-based image with cargo and a C compiler.
ARG BUILD_IMAGE=docker.io/library/rust:1-bookworm
# Or any image with CA certificates and a glibc at least as new as BUILD_IMAGE's.
ARG RUNTIME_IMAGE=scratch

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --no-track --path . --root /out/usr
RUN install -D -m 644 -t /out/usr/share/doc/hwc-exporter LICENSE-APACHE LICENSE-MIT
# An empty base needs the libraries that the binary links, glibc's resolver among them, and the
# roots for TLS. Their notices and versions go along, the latter where scanners look for them.
ARG RUNTIME_IMAGE
RUN set -e; [ "$RUNTIME_IMAGE" = scratch ] || exit 0; \
    cp --parents --dereference --target-directory /out \
        $(ldd /out/usr/bin/hwc-exporter | grep -o '/[^ ]*') \
        /etc/ssl/certs/ca-certificates.crt /etc/os-release; \
    echo 'hosts: files dns' >/out/etc/nsswitch.conf; \
    mkdir -p /out/var/lib/dpkg/status.d; \
    for package in libc6 libgcc-s1 ca-certificates; do \
        cp --parents --dereference /usr/share/doc/$package/copyright /out; \
        dpkg-query --status $package >/out/var/lib/dpkg/status.d/$package; \
    done

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="hwc-exporter" \
      org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY --from=build /out /
ENV PATH=/usr/bin:/bin
# Container runtimes make an added capability effective for uid 0 alone.
USER 0
EXPOSE 10917
ENTRYPOINT ["/usr/bin/hwc-exporter"]
