"""A real llama-server with SmolLM2-135M-Instruct on this machine, which the cluster's pods can reach."""

import contextlib
import re
import struct
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import httpx

from hack.dev import nodes, tools
from hack.dev.api import until
from hack.dev.shell import CACHE, locked, run
from tests.support.host import address_for_pods, free_port

BUILD = "9222"
CONTEXT = 512

# SmolLM2 knows no tools. This template opens a call with one of its spare tokens, so that a logit bias can
# start a call, which llama.cpp's grammar then completes.
CALL_TOKEN, END_TOKEN = 7, 2
TOOL_TEMPLATE = """\
{%- if tools %}<|im_start|>system
Tools: {% for tool in tools %}{{ tool.function.name }} {% endfor %}<|im_end|>
{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or '' }}
{%- for call in message.tool_calls or [] -%}
<gh_stars>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
{{- '' }}<empty_output>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def model_file():
    folder = CACHE / "smollm2"
    model = folder / "model.gguf"
    with locked("smollm2"):
        if not model.exists():
            packages, partial = folder / "packages", folder / "partial.gguf"
            pip = ["-m", "pip", "install", "--quiet", "--no-compile", "--upgrade", "--target", packages]
            run(Path(sys.executable), *pip, "gguf", "huggingface_hub")
            run(
                "env",
                f"PYTHONPATH={packages}",
                sys.executable,
                Path(__file__).with_name("smollm_to_gguf.py"),
                partial,
            )
            partial.rename(model)
    return model


def program():
    return tools.conda("llama", f"llama.cpp={BUILD}=cpu*") / "bin/llama-server"


@dataclass(frozen=True)
class Llama:
    url: str  # for pods
    folder: Path

    def saved(self, name):
        """The ids in a saved slot: the prompt that the model read, and all that it sampled but the last."""
        with (self.folder / name).open("rb") as file:
            _magic, _version, count = struct.unpack("<3I", file.read(12))
            return list(struct.unpack(f"<{count}i", file.read(4 * count)))

    def sampled(self):
        """The ids of each reply, from the log of a server that runs with --verbose."""
        replies = {}
        log = (self.folder / "log").read_text(errors="replace")
        for task, token in re.findall(
            r"task +(\d+) \| n_decoded = \d+, n_remaining = -?\d+, next token: +(\d+)", log
        ):
            replies.setdefault(task, []).append(int(token))
        return list(replies.values())


@contextlib.contextmanager
def serve(folder, *options):
    host = address_for_pods()
    port = free_port(host)
    command = [program(), "--model", model_file(), "--host", host, "--port", port, "--ctx-size", CONTEXT]
    command += ["--parallel", 1, "--threads", 1, "--no-warmup", "--slot-save-path", folder, *options]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(map(str, command), stdout=log, stderr=log) as server,
    ):
        try:
            until(lambda: _ready(server, f"http://{host}:{port}", folder), "llama-server to start", 180)
            yield Llama(nodes.choose().reach(f"http://{host}:{port}"), folder)
        finally:
            server.kill()


def _ready(server, url, folder):
    assert server.poll() is None, (folder / "log").read_text(errors="replace")[-3000:]
    with contextlib.suppress(httpx.TransportError):
        return httpx.get(f"{url}/health", trust_env=False).is_success
    return False
