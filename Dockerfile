FROM rust:1-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --release --locked && cp target/release/agent-steps /usr/local/bin/

FROM debian:bookworm-slim
# The certificates are for calls to models. tini collects the processes that an agent's tools leave behind.
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home agent-steps \
    && install -d -m 700 -o agent-steps -g agent-steps /data
COPY --from=build /usr/local/bin/agent-steps /usr/local/bin/
USER 10001
# An agent-steps.toml that is mounted in this folder is read at the start.
WORKDIR /home/agent-steps
# On this address the server starts only with an AGENT_STEPS_TOKEN of at least 16 characters.
ENV AGENT_STEPS_HOST=0.0.0.0 AGENT_STEPS_DATA_DIR=/data
VOLUME /data
EXPOSE 4317 4318
ENTRYPOINT ["tini", "--", "agent-steps"]
CMD ["serve"]
