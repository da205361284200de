# What builds tasks' images in the cluster: docker build -t REGISTRY/builder:0.1.0 images/builder
ARG BASE=debian:trixie-slim
FROM ${BASE}
# Whatever the base, buildah comes from trixie: bookworm's cannot read a Dockerfile's here-documents.
RUN find /etc/apt -name '*.list' -o -name '*.sources' | xargs sed -i 's/bookworm/trixie/g' \
 && apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      buildah ca-certificates crun netavark >/dev/null \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb
