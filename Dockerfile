ARG BUILD_IMAGE=rust:1.100-bookworm
ARG RUN_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked --bin draftfence \
    && install -s target/release/draftfence /usr/local/bin/draftfence

FROM ${RUN_IMAGE}
# Webhooks, and PostgreSQL with sslrootcert=system, trust these CA certificates.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /usr/local/bin/draftfence /usr/local/bin/draftfence
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data --shell /usr/sbin/nologin draftfence \
    && install -d -o draftfence -g draftfence -m 0700 /data

# A numeric UID, so that Kubernetes can verify `runAsNonRoot`.
USER 10001:10001
# The default SQLite database, draftfence.db, is in the working directory.
WORKDIR /data
VOLUME /data
ENV DRAFTFENCE_LISTEN=0.0.0.0:8080 SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
EXPOSE 8080
HEALTHCHECK --interval=10s --timeout=8s --start-period=30s CMD ["draftfence", "health"]
ENTRYPOINT ["draftfence"]
CMD ["serve"]
