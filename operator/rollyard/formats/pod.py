"""The fixed names inside a rollout's pod: its variables, its port and its paths."""

import zlib

PLAN_VARIABLE = "ROLLYARD_PLAN"
STORED_PLAN_VARIABLE = "ROLLYARD_STORED_PLAN"  # in its place, for a plan that is too large
# For the sidecar. glibc would give a long call's buffers back to the kernel, and fault them in for the next.
MALLOC_VARIABLES = {"MALLOC_MMAP_THRESHOLD_": str(4 << 20), "MALLOC_TRIM_THRESHOLD_": str(16 << 20)}

PROXY_PORT = 47800
PROXY_HOST = "127.0.0.1"
PROXY_URL = f"http://{PROXY_HOST}:{PROXY_PORT}"
GATE_PORT = 47801  # the HTTP proxy for a task's own traffic
EGRESS_USER = "rollyard"  # at the chart's egress proxy

RUNNER_SOURCE = "/opt/rollyard/runner"  # in our image
RUNNER_DIR = "/rollyard/runner"  # a copy of it, read-only for the sandbox and the grader
SANDBOX_SOCKET = f"{RUNNER_DIR}/sandbox.sock"
GRADER_DIR = "/rollyard/grader"  # a volume that the sandbox does not mount
GRADER_SOCKET = f"{GRADER_DIR}/grader.sock"
WORK_DIR = "/rollyard/work"  # the sidecar's own scratch volume
MODEL_KEY_DIR = "/rollyard/model"  # in the sidecar, if the model has a key or the like
MODEL_KEY_FILE = "key"
PROXY_AUTH_FILE = "proxy-auth"
AUTHORITY_FILE = "ca.pem"
AGENT_DIR = "/rollyard/agent"  # writable in the sandbox: the instruction, a preset's files and state
INSTRUCTION_FILE = f"{AGENT_DIR}/instruction.md"
AGENT_FOLDER = f"{AGENT_DIR}/folder"  # an agent's own files; its last name is that of its bundle's one folder
AGENT_PACKAGES = f"{AGENT_DIR}/packages"  # likewise, its Python dependencies
TOOLCHAIN_SOURCE = "/toolchain"  # in a toolchain image
TOOLCHAIN_DIR = "/rollyard/toolchain"  # the same, read-only in the sandbox; its bin/ is on PATH
TERMINATION_LOG = "/dev/termination-log"
VARIABLES_DIR = "/rollyard/variables"  # in the sidecar: the Secrets of a Rollout's variables
EGRESS_PASSWORD_FILE = "egress-password"

# For a compose file.
MOUNTED = "mounted"  # the bundle's folder for what is mounted from the task's
VOLUMES_DIR = "/rollyard/volumes"  # in the containers that fill volumes: each one, by its name
FILES_VOLUME, HOSTS_VOLUME, SERVICE_RUNNER_VOLUME = "files", "hosts", "service-runner"
SERVICES_DIR = "/rollyard/services"  # has a volume for the socket of each service that gets a runner
SERVICE_SOCKET = "s"  # a socket's path holds 107 bytes


def variable_file(name: str) -> str:
    """The file in VARIABLES_DIR that holds a variable's value."""
    return f"variable-{name}"


def service_container(service: str) -> str:
    """A service's container. A name that Kubernetes would not take is made unique by a checksum."""
    plain = "".join(each if each.isalnum() else "-" for each in service.lower())[:40].strip("-")
    return f"service-{plain}" + ("" if plain == service else f"-{zlib.crc32(service.encode()):08x}")


def proxy_variables(local_names: list[str], port: int = GATE_PORT) -> dict[str, str]:
    """Send a program's HTTP through the gate, unless it is for the pod itself."""
    url, direct = f"http://{PROXY_HOST}:{port}", ",".join(["localhost", PROXY_HOST, "::1", *local_names])
    lower = {"http_proxy": url, "https_proxy": url, "no_proxy": direct}
    return lower | {name.upper(): value for name, value in lower.items()} | {"NODE_USE_ENV_PROXY": "1"}


def header_file(name: str) -> str:
    """The file in MODEL_KEY_DIR that holds a header's value."""
    return f"header-{name}"


def runner_command(socket: str, connect_seconds: float) -> list[str]:
    """Starts the runner on its own loader and libraries, so that it needs nothing of the image."""
    loader = [f"{RUNNER_DIR}/lib/ld.so", "--library-path", f"{RUNNER_DIR}/lib"]
    python = [f"{RUNNER_DIR}/bin/python", "-I", "-S", f"{RUNNER_DIR}/runner.pyz"]
    return [*loader, *python, socket, f"{connect_seconds:.0f}"]
