# Qwen Code's toolchain: docker build -t REGISTRY/qwen-code:0.24.4 images/qwen-code
ARG BASE=debian:bookworm-slim

# npm and pip, for the next stage. This is the same in every toolchain, so it is built once. Unpacking
# the packages without configuring them takes a fraction of the time, and neither client needs more.
FROM ${BASE} AS clients
RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends ca-certificates >/dev/null \
 && mkdir -p /debs/partial \
 && apt-get install -y -qq --no-install-recommends --download-only -o Dir::Cache::archives=/debs \
      npm python3-pip >/dev/null \
 && rm /debs/*-dev_*.deb \
 && for deb in /debs/*.deb; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C /; done \
 && rm -rf /debs /var/lib/apt/lists/* /var/cache/apt/*.bin

# Programs that Debian has too old a release of, from conda-forge. This too is built once.
FROM clients AS conda
RUN pip install -q --no-cache-dir --root-user-action ignore --target /rattler py-rattler==0.30.0 \
 && PYTHONPATH=/rattler python3 -c 'import asyncio, rattler, sys; \
found = rattler.solve(["conda-forge"], sys.argv[1:], virtual_packages=rattler.VirtualPackage.detect()); \
asyncio.run(rattler.install(asyncio.run(found), target_prefix="/conda", show_progress=False))' \
      python=3.12 pip tmux=3.6 nodejs=22 \
 && rm -rf /rattler /root/.cache

FROM conda AS build
ARG VERSION=0.24.4
WORKDIR /toolchain
RUN mkdir bin lib libexec package && echo "$VERSION" >VERSION \
 && npm pack --loglevel error --cache /tmp/npm --pack-destination /tmp "@qwen-code/qwen-code@$VERSION" \
 && tar -xzf /tmp/*.tgz --exclude web-shell --exclude '*-darwin' --exclude '*-win32' && rm -rf /tmp/* \
 && chmod a+x package/vendor/ripgrep/*/rg && cp -L /conda/bin/node libexec/qwen \
 && cp -L $(ldd /conda/bin/node | sed -n 's/.* => \(\/[^ ]*\).*/\1/p') lib/ \
 && cp -L /lib*/ld-linux-*.so.? lib/ld.so
COPY launch bin/qwen
RUN chmod -R a+rX . && chmod a+x bin/*

FROM ${BASE}
COPY --from=build /toolchain /toolchain
