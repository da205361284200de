# OpenHands' toolchain: docker build -t REGISTRY/openhands:1.58.2 images/openhands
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
WORKDIR /toolchain
COPY requirements.txt /src/
RUN mkdir bin lib libexec && cp -L /conda/bin/python libexec/openhands && cp -R /conda/lib/python3.12 lib/ \
 && rm -r lib/python3.12/site-packages/* lib/python3.12/config-* lib/python3.12/lib-dynload/_tkinter* \
 && /conda/bin/pip install -q --no-cache-dir --no-deps --no-compile --only-binary :all: --root-user-action ignore \
      --target lib/python3.12/site-packages -r /src/requirements.txt \
 && rm -rf lib/python3.12/site-packages/litellm/proxy/_experimental/out lib/python3.12/idlelib \
 && find lib -name __pycache__ -prune -exec rm -r {} + \
 && /conda/bin/python -W ignore -m compileall -q -j 0 --invalidation-mode unchecked-hash lib
# Each program runs on its own loader and libraries, so that it needs none of the task's.
RUN sed -n 's/^openhands-sdk==//p' /src/requirements.txt >VERSION \
 && LD_LIBRARY_PATH=/conda/lib ldd libexec/* $(find lib -name '*.so') >/src/needed \
 && cp -L $(sed -n 's/.* => \(\/[^ ]*\).*/\1/p' /src/needed | grep -v ^/toolchain | sort -u) lib/ \
 && cp -L /lib*/ld-linux-*.so.? lib/ld.so
COPY main.py ./
COPY launch bin/openhands
RUN chmod -R a+rX . && chmod a+x bin/*

FROM ${BASE}
COPY --from=build /toolchain /toolchain
