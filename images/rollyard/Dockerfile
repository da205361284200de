# Rollyard's own image: the operator, the sidecar, the importer, the egress proxy, and the runner that is copied into pods.
# From the repository's root: docker build -f images/rollyard/Dockerfile -t REGISTRY/rollyard:0.1.0 .
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS system
RUN apt-get update -qq \
 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
      ca-certificates git openssh-client openssl python3 python3-venv tinyproxy-bin >/dev/null \
 && rm -rf /var/lib/apt/lists/* /var/cache/apt/*.bin /var/cache/apt/archives/*.deb \
 && useradd --uid 65532 --user-group --no-log-init --home-dir /tmp --no-create-home rollyard

FROM system AS runner
COPY images/rollyard/assemble_runner.py /src/
COPY operator/rollyard/runner /src/rollyard/runner
RUN python3 /src/assemble_runner.py /src/rollyard/runner /runner

# The toolchain of an agent from a folder. client/agent_packages.py installs for this Python and this glibc.
FROM system AS python
COPY images/rollyard/assemble_runner.py images/rollyard/assemble_python.py images/rollyard/sitecustomize.py /src/
RUN python3 /src/assemble_python.py /toolchain

FROM system
COPY images/rollyard/requirements.txt constraints.txt /opt/rollyard/
RUN cd /opt/rollyard && python3 -m venv venv \
 && venv/bin/pip install -q --no-cache-dir -r requirements.txt -c constraints.txt \
 && venv/bin/pip uninstall -q -y pip setuptools \
 && echo /opt/rollyard/src >"$(echo venv/lib/python3*/site-packages)/rollyard.pth" \
 && printf '#!/opt/rollyard/venv/bin/python\nfrom rollyard.cli.main import main\nmain()\n' >venv/bin/rollyard \
 && chmod 755 venv/bin/rollyard
ENV PATH=/opt/rollyard/venv/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1
# Otherwise each sidecar's store client reads every authority three times: here, and by two names in the folder.
ENV SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
COPY --from=python /toolchain /toolchain
COPY --from=runner /runner /opt/rollyard/runner
COPY operator/rollyard /opt/rollyard/src/rollyard
# The root is read-only in a pod, so without bytecode every sidecar would compile its imports again.
RUN python -m compileall -q --invalidation-mode unchecked-hash /opt/rollyard/src && chmod -R a+rX /opt/rollyard/src
USER 65532:65532
CMD ["rollyard", "--help"]
