"""What the builder's container is told to do, and what its log means. Pure."""

import json
import re
import shlex
from collections.abc import Iterable, Mapping

from rollyard.formats.build import CONTEXT, DOCKERFILE
from rollyard.helpers.build.gateway import OUTPUT, TAG, source_path
from rollyard.helpers.build.registries import DOCKER_HUB
from rollyard.util.text import printable

# The pod's volumes. The helper writes the first, and the builder the others.
INPUT_DIR = "/rollyard/input"
OUTPUT_DIR = "/rollyard/output"
STORAGE_DIR = "/var/lib/containers"

SCRIPT = "build.sh"
RECIPE = "recipe"
LOG = "log"
EXIT_CODE = "exit-code"
CANNOT_RUN = "cannot-run"  # in place of an exit code

COMMAND = ["sh", "-c", f"until [ -e {INPUT_DIR}/{SCRIPT} ]; do sleep 0.2; done; exec sh {INPUT_DIR}/{SCRIPT}"]

_STEP = re.compile(r"^(?:\[\d+/\d+\] )?STEP \d+(?:/\d+)?: (.*)", re.MULTILINE)
_TAIL = 500  # characters; a result's message holds 1000

# Overlays in a user namespace need Linux 5.11 and a suitable file system. vfs copies every layer.
_TEMPLATE = """\
export BUILDAH_ISOLATION=chroot STORAGE_DRIVER=overlay TMPDIR={storage}/tmp
export CONTAINERS_REGISTRIES_CONF={input}/registries.conf REGISTRY_AUTH_FILE={input}/auth.json
build() {{
  mkdir -p "$TMPDIR"
  if ! buildah from scratch >/dev/null 2>&1; then
    rm -rf {storage}/storage /run/containers
    STORAGE_DRIVER=vfs
    buildah from scratch >/dev/null || {{ code={cannot_run}; return; }}
  fi
  {build} && {push}
  code=$?
}}
{{ build 2>&1; echo "$code" >{output}/code; }} | tee {output}/{log}
mv {output}/code {output}/{exit_code}
"""


def files(gateway: str, login: str, sources: Iterable[str]) -> dict[str, str]:
    """The builder's inputs by name, the script last. `gateway` is its HOST:PORT."""
    tables = [{"location": gateway}]
    tables += [{"prefix": host, "location": f"{gateway}/{source_path(host)}"} for host in sources]
    settings = f'unqualified-search-registries = ["{DOCKER_HUB}"]\n'
    for table in tables:
        settings += "[[registry]]\ninsecure = true\n" + "".join(
            f"{k} = {json.dumps(v)}\n" for k, v in table.items()
        )
    output = f"{gateway}/{OUTPUT}"
    # The OCI format has no SHELL and no HEALTHCHECK.
    build = [
        "buildah",
        "build",
        "--format=docker",
        "--layers",
        f"--cache-from={output}",
        f"--cache-to={output}",
    ]
    build += [f"--file={INPUT_DIR}/{RECIPE}/{DOCKERFILE}", "--tag=built", f"{INPUT_DIR}/{RECIPE}/{CONTEXT}"]
    script = _TEMPLATE.format(
        build=shlex.join(build),
        push=shlex.join(["buildah", "push", "--quiet", "built", f"docker://{output}:{TAG}"]),
        input=INPUT_DIR,
        output=OUTPUT_DIR,
        storage=STORAGE_DIR,
        log=LOG,
        exit_code=EXIT_CODE,
        cannot_run=CANNOT_RUN,
    )
    return {
        "registries.conf": settings,
        "auth.json": json.dumps({"auths": {gateway: {"auth": login}}}),
        SCRIPT: script,
    }


def with_real_names(log: str, gateway: str, sources: Mapping[str, str]) -> str:
    """The log with each registry's own name in place of the gateway's."""
    for host, place in sources.items():
        log = log.replace(f"{gateway}/{source_path(host)}/", f"{place}/")
    return log


def last_step(log: str) -> str:
    """The Dockerfile's instruction that was under way, or nothing."""
    return printable(["", *_STEP.findall(log)][-1])[:120]


def tail(log: str) -> str:
    """The last words of the last step, on one line."""
    said = _STEP.split(log)[-1]
    return printable(" ".join(said[-4 * _TAIL :].split()))[-_TAIL:]
