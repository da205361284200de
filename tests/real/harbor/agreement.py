"""Compares our reading of tasks with Harbor's, value by value.

python -m tests.real.harbor.agreement FOLDER...
"""

import json
import sys
from collections import Counter
from pathlib import Path

from hack.dev.shell import run
from rollyard.formats import variables
from rollyard.tasks import folders
from rollyard.tasks.errors import TaskError
from tests.real.harbor.engine import harbor_python

_RESOURCES = ("cpus", "memory_mb", "storage_mb", "gpus", "gpu_types", "workdir", "skills_dir")
_HEALTH = ("interval", "timeout", "start_period", "start_interval")


def compare(root):
    """Each task's name, and either why we refuse it, or the values that differ as (ours, Harbor's)."""
    found = list(folders.find(root))
    script = Path(__file__).with_name("their_values.py")
    lines = run(harbor_python(), "-P", script, stdin="".join(f"{each.path}\n" for each in found)).splitlines()
    for folder, theirs in zip(found, map(json.loads, lines), strict=True):
        try:
            task = folders.read(folder)
        except TaskError as error:
            yield folder.name, str(error)
        else:
            pairs = (
                [("readable", True, theirs["error"])]
                if "error" in theirs
                else _pairs(task, theirs, folder.path)
            )
            yield folder.name, {key: (ours, harbors) for key, ours, harbors in pairs if ours != harbors}


def _pairs(task, theirs, path):
    manifest, config = task.manifest, theirs["config"]
    composed = any(path.glob("environment/docker-compose.y*ml"))
    yield from _environment("environment", manifest.environment, config["environment"], composed)
    yield "metadata", manifest.metadata, config["metadata"]
    yield "solution.env", _as_written(manifest.solution_env), config["solution"]["env"]
    yield "steps", [step.name for step in manifest.steps], [step["name"] for step in config["steps"] or ()]
    yield "final", manifest.last_step_counts, config["multi_step_reward_strategy"] == "final"
    keys = ("name", "transport", "url", "command", "args")
    yield (
        "mcp",
        [_fields(each, keys) for each in manifest.environment.mcp_servers],
        [_fields(each, keys) for each in theirs["servers"]],
    )
    for step, part in zip(manifest.steps or [None], theirs["parts"], strict=False):
        name = f"steps.{step.name}." if step else ""
        with task.bundle[f"{step.folder}/instruction.md" if step else "instruction.md"].open() as file:
            yield f"{name}instruction", file.read().decode(), part["instruction"]
        for key, *pair in _part(manifest.at_step(step and step.name), config, part):
            yield name + key, *pair


def _part(ours, config, part):
    own = part["step"] or {"agent": {}, "verifier": {}, "artifacts": []}
    yield "separate", ours.separate, part["separate"]
    if ours.verifier_environment and part["grading"]:
        yield from _environment("verifier.environment", ours.verifier_environment, part["grading"], True)
    for role, network in zip(("agent", "verifier"), part["networks"], strict=True):
        settings, usual = getattr(ours, role), {"agent": None, "verifier": 600}[role]
        user = next(
            (str(each) for each in (own[role].get("user"), config[role]["user"]) if each is not None), None
        )
        yield f"{role}.user", settings.user, user
        yield (
            f"{role}.timeout",
            settings.timeout_seconds or usual,
            own[role].get("timeout_sec") or config[role]["timeout_sec"],
        )
        hosts = settings.egress.hosts if settings.egress else ["*"] * ours.environment.network
        yield (
            f"{role}.network",
            hosts,
            ["*"] if network["network_mode"] == "public" else network["allowed_hosts"],
        )
    yield (
        "verifier.env",
        _as_written(ours.verifier.env),
        config["verifier"]["env"] | own["verifier"].get("env", {}),
    )
    hooks = config["verifier"]["collect"] + own["verifier"].get("collect", [])
    yield (
        "collect",
        [(each.command, each.service or "main", each.timeout_seconds, each.user) for each in ours.collect],
        [
            (each["command"], each["service"], each["timeout_sec"], each["user"] and str(each["user"]))
            for each in hooks
        ],
    )
    declared = [
        {"source": each} if isinstance(each, str) else each for each in config["artifacts"] + own["artifacts"]
    ]
    keys = ("source", "destination", "exclude", "service")
    yield (
        "artifacts",
        [_fields(each, keys) for each in ours.artifacts],
        [_fields(each, keys) for each in declared],
    )


def _environment(table, ours, theirs, composed):
    """A compose file may add to `env`, and set what task.toml leaves unset."""
    for key in _RESOURCES:
        if theirs[key] or not composed:
            yield f"{table}.{key}", getattr(ours, key) or None, theirs[key] or None
    if theirs["docker_image"] or not composed:
        yield f"{table}.docker_image", ours.image, theirs["docker_image"]
    env = {key: value for key, value in ours.env.items() if key in theirs["env"] or not composed}
    yield f"{table}.env", _as_written(env), theirs["env"]
    check, given = ours.healthcheck, theirs["healthcheck"]
    yield (
        f"{table}.healthcheck",
        check and [check.command, check.retries, *(getattr(check, f"{key}_seconds") for key in _HEALTH)],
        given and [given["command"], given["retries"], *(given[f"{key}_sec"] for key in _HEALTH)],
    )


def _fields(value, keys):
    return [(value.get(key) if isinstance(value, dict) else getattr(value, key)) or None for key in keys]


def _as_written(env):
    def written(use):
        return f"${{{use.name}}}" if use.if_unset is None else f"${{{use.name}:-{use.if_unset}}}"

    return {key: written(use) if (use := variables.whole(value)) else value for key, value in env.items()}


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        counts = Counter()
        for name, finding in compare(Path(argument)):
            counts["refused" if isinstance(finding, str) else "differ" if finding else "agree"] += 1
            if finding:
                print(f"{name}: {finding}"[:500])
        print(argument, dict(counts))
