FROM rust:1-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

# Handlers run on the image's own Python and Node.
FROM debian:trixie-slim
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates nodejs python3 python3-boto3 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --system --uid 932 yukue \
    && install --directory --owner yukue --mode 700 /data
COPY --from=build /source/target/release/yukue /usr/local/bin/
USER yukue
ENV YUKUE_LISTEN=0.0.0.0:9324
WORKDIR /data
VOLUME /data
EXPOSE 9324
ENTRYPOINT ["yukue"]
CMD ["serve"]
