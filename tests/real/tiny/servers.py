"""A real vLLM and a real llama.cpp on this machine, each serving the tiny model that train.py makes."""

import contextlib
import hashlib
import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import httpx

from hack.dev import nodes
from hack.dev.shell import CACHE, locked, run, say
from tests.real.parts import answers, serving
from tests.real.tiny.environment import python
from tests.support import llama_server
from tests.support.host import address_for_pods, free_port

NAME = "tiny"
CONTEXT = 131072
_HERE = Path(__file__).parent


def model_folder():
    """The model in Transformers' layout, with model.gguf beside it. It is trained once, in under a minute."""
    recipe = b"".join((_HERE / name).read_bytes() for name in ("train.py", "template.jinja", "to_gguf.py"))
    folder = CACHE / "tiny" / hashlib.sha256(recipe).hexdigest()[:12]
    with locked("tiny"):
        if not folder.exists():
            say("training a tiny model")
            shutil.rmtree(partial := folder.with_name("partial"), ignore_errors=True)
            run(python(), _HERE / "train.py", partial)
            run(python(), _HERE / "to_gguf.py", partial)
            partial.rename(folder)
    return folder


def recomputed(samples, folder=None):
    """For each sample, its trained tokens' logprobs from Transformers, with no engine in between."""
    lines = "".join(json.dumps(sample) + "\n" for sample in samples)
    return json.loads(run(python(), _HERE / "score.py", folder or model_folder(), stdin=lines))


@dataclass(frozen=True)
class Server:
    engine: str
    url: str  # for this machine

    def model(self, habit="plain"):
        """An AgentSpec's `model`. `habit` is a preset's name, whose tools the model then calls."""
        return {
            "name": NAME,
            "baseURL": f"{nodes.choose().reach(self.url)}/v1",
            "engine": self.engine,
            "contextWindow": CONTEXT,
            "extraBody": {"chat_template_kwargs": {"habit": habit}},
        }

    def request(self, method, path, body=None):
        response = httpx.request(method, self.url + path, json=body, trust_env=False, timeout=120)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def load(self, weights, version):
        """Has a paused vLLM take the weights in a folder, and name them."""
        reload = {"method": "reload_weights", "kwargs": {"weights_path": str(weights)}}
        self.request("POST", "/collective_rpc", reload)
        self.request("POST", "/update_weight_version", {"new_version": version})

    @contextlib.contextmanager
    def paused(self, mode="keep"):
        self.request("POST", f"/pause?mode={mode}")
        try:
            yield
        finally:
            self.request("POST", "/resume")


def vllm(folder, *options, model=None):
    """Serves until the block ends, with its log in `folder`. The routes for pauses and weights are open."""
    command = [python().with_name("vllm"), "serve", model or model_folder(), "--served-model-name", NAME]
    command += ["--dtype", "float32", "--enforce-eager", "--no-enable-prefix-caching", "--max-num-seqs", 32]
    command += [
        "--enable-auto-tool-choice",
        "--tool-call-parser",
        "hermes",
        "--reasoning-parser",
        "deepseek_r1",
    ]
    env = {
        "VLLM_TARGET_DEVICE": "cpu",
        "VLLM_SERVER_DEV_MODE": "1",
        "VLLM_NO_USAGE_STATS": "1",
        "VLLM_HOST_IP": "127.0.0.1",
        "VLLM_CPU_KVCACHE_SPACE": "1",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": "1",
        "TORCH_COMPILE_DISABLE": "1",
        "HF_HUB_OFFLINE": "1",
        "PYTHONDONTWRITEBYTECODE": "",
    }
    return _serve("vllm", [*command, *options], folder, env)


def llamacpp(folder, *options):
    """Serves until the block ends, with its log in `folder`."""
    command = [llama_server.program(), "--model", model_folder() / "model.gguf", "--ctx-size", CONTEXT]
    command += ["--parallel", 4, "--kv-unified", "--threads", 1, "--no-warmup"]
    command += ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    return _serve("llamacpp", [*command, *options], folder, {})


@contextlib.contextmanager
def _serve(engine, command, folder, env):
    host = address_for_pods()
    port = free_port(host)
    url, command = f"http://{host}:{port}", [*map(str, command), "--host", host, "--port", str(port)]
    with serving(command, lambda: answers(f"{url}/health"), folder / f"{engine}.log", os.environ | env, 400):
        yield Server(engine, url)
