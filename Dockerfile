# Builds for the platform that it runs on: amd64 or arm64.
# The full Rust image has what the vendored C libraries need: cc, make and Perl.
FROM rust:1.95-bookworm AS build
ARG TARGETARCH
WORKDIR /src
COPY . .
# jemalloc aborts where pages are larger than it was built for, and arm64 kernels use up to 64 KiB.
RUN --mount=type=cache,id=sinkd-registry-${TARGETARCH},target=/usr/local/cargo/registry,sharing=locked \
    --mount=type=cache,id=sinkd-target-${TARGETARCH},target=/src/target,sharing=locked \
    if [ "$(uname -m)" = aarch64 ]; then export JEMALLOC_SYS_WITH_LG_PAGE=16; fi \
    && cargo build --locked --release --bin sinkd \
    && cp target/release/sinkd /usr/local/bin/sinkd

FROM debian:bookworm-slim
# Debian withdraws old versions, and the newest certificates are the right ones.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/* \
    && install --directory --owner 65532 --group 65532 /var/lib/sinkd
COPY --from=build /usr/local/bin/sinkd /usr/local/bin/sinkd
COPY LICENSE /usr/share/doc/sinkd/LICENSE
# The vendored OpenSSL, which Kafka's client uses, does not know where Debian keeps them.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
# Only the emulator writes here.
WORKDIR /var/lib/sinkd
EXPOSE 8083
# Fails the build if a shared library is missing.
RUN ["sinkd", "--version"]
ENTRYPOINT ["sinkd"]
CMD ["--config", "/etc/sinkd/sink.toml"]
