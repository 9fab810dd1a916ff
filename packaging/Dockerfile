# Untested: no container engine has run this. From the repository's root:
#   docker build -f packaging/Dockerfile -t nixie .
FROM rust:1.95-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /source
COPY . .
RUN cargo build --locked --release --bin nixie && install -d -m 0700 /data

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/nixie /usr/bin/nixie
COPY --from=build --chown=nonroot:nonroot /data /data
ENV NIXIE_DATA_DIR=/data/nixie NIXIE__SERVER__LISTEN=0.0.0.0:7878 NIXIE__SIGN_IN__TOKENS=true
VOLUME /data
EXPOSE 7878
ENTRYPOINT ["nixie"]
CMD ["serve"]
