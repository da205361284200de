"""The virtual environment in which TRL, verl and SkyRL run this checkout's adapters, on a CPU."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

from hack.dev.shell import CACHE, locked, run, say

ROOT = Path(__file__).parents[3]
VERSIONS = {"trl": "1.20.0", "verl": "0.9.1", "skyrl": "0.5.0"}
# What the tested modules import, of the many packages that verl's and SkyRL's own extras bring for GPUs.
_ALSO = (
    *("pytest", "pytest-asyncio", "pytest-timeout", "loguru", "jaxtyping", "skyrl-gym"),
    *("pillow", "cachetools", "TransferQueue", "orjson", "pybase64", "fastapi"),
    *("uvicorn", "cloudpathlib", "zstandard", "polars", "func-timeout", "s3fs"),
)


def python():
    """The environment's interpreter. It is made once for each list of dependencies."""
    wanted = repr((VERSIONS, _ALSO)) + (ROOT / "pyproject.toml").read_text().partition("[project.scripts]")[0]
    folder, stamp = CACHE / "trainers", hashlib.sha256(wanted.encode()).hexdigest()
    interpreter, done = folder / "bin/python", folder / "installed"
    pip = (Path(sys.executable), "-m", "pip", "--python", interpreter, "install", "--quiet", "--no-compile")
    with locked("trainers"):
        if not done.exists():
            say("installing PyTorch, TRL, verl and SkyRL (2 GB)")
            run(Path(sys.executable), "-m", "venv", "--clear", "--without-pip", folder)
            run(*pip, "--no-deps", "torch==2.13.0+cpu")
            # SkyRL asks for Python 3.12, and for a Transformers that verl refuses.
            run(*pip, "--no-deps", "--ignore-requires-python", f"skyrl=={VERSIONS['skyrl']}")
            done.write_text("")
        if done.read_text() != stamp:
            uv = (
                "env",
                "UV_SYSTEM_CERTS=1",
                Path(sys.executable).with_name("uv"),
                "pip",
                "install",
                "--quiet",
            )
            extras = ("--requirement", ROOT / "pyproject.toml", "--extra", "trl", "--extra", "verl")
            pins = [f"{name}=={VERSIONS[name]}" for name in ("trl", "verl")]
            run(*uv, "--python", interpreter, *extras, *pins, *_ALSO)
            done.write_text(stamp)
    return interpreter


def run_there(*arguments, env=None):
    """Runs that Python on this checkout, with nothing fetched or reported, and returns what it printed."""
    own = {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "operator"), str(ROOT)]),
        "PYTHONDONTWRITEBYTECODE": "",
        "OMP_NUM_THREADS": "1",
        "TORCH_COMPILE_DISABLE": "1",
        "HF_HUB_OFFLINE": "1",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "WANDB_MODE": "disabled",
    }
    command = [python(), *map(str, arguments)]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | own | (env or {}), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-4000:]
    return done.stdout
