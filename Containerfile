# The image for `lanyard --container`. Add your project's toolchain in an image of your own, FROM this one.
ARG BUILDER=docker.io/library/rust:1.95-bookworm
ARG BASE=docker.io/library/debian:bookworm-slim
# With `--build-arg SOURCE=prebuilt`, the file `lanyard` in the build context is used, as from a release archive.
ARG SOURCE=compiled

FROM ${BUILDER} AS compiled
WORKDIR /source
COPY . .
RUN cargo build --locked --release --package lanyard && cp target/release/lanyard /lanyard

FROM scratch AS prebuilt
COPY lanyard /lanyard

FROM ${SOURCE} AS binary

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 lanyard
COPY --from=binary /lanyard /usr/local/bin/lanyard
USER 1000
WORKDIR /home/lanyard
ENTRYPOINT ["lanyard"]
