# A Debian-based image with cargo and a C compiler.
ARG BUILD_IMAGE=rust:1-bookworm
# The stage `minimal` below, or any image whose glibc is at least as new as BUILD_IMAGE's.
ARG RUNTIME_IMAGE=minimal

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path . --root /out
# The libraries that the binary links, glibc's resolver among them, and the roots for TLS. Their
# packages' notices and versions go along, the latter where vulnerability scanners look for them.
RUN set -e; \
    mkdir -p /runtime/var/lib/dpkg/status.d /runtime/var/lib/hwc-exporter; \
    cp --parents --dereference --target-directory /runtime \
        $(ldd /out/bin/hwc-exporter | grep -o '/[^ ]*') \
        /etc/ssl/certs/ca-certificates.crt /etc/os-release; \
    for package in libc6 libgcc-s1 ca-certificates; do \
        cp --parents --dereference /usr/share/doc/$package/copyright /runtime; \
        dpkg-query --status $package >/runtime/var/lib/dpkg/status.d/$package; \
    done; \
    echo 'hosts: files dns' >/runtime/etc/nsswitch.conf

FROM scratch AS minimal
COPY --from=build /runtime /

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="hwc-exporter" \
      org.opencontainers.image.licenses="MIT OR Apache-2.0"
COPY LICENSE-APACHE LICENSE-MIT /usr/share/doc/hwc-exporter/
COPY --from=build /out/bin/hwc-exporter /usr/bin/hwc-exporter
ENV PATH=/usr/bin:/bin
# Container runtimes make an added capability effective for uid 0 alone.
USER 0
EXPOSE 10917
ENTRYPOINT ["/usr/bin/hwc-exporter"]
