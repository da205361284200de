"""Reads the Secrets that a Rollout's `variables` name, and puts each where the task names it."""

from pathlib import Path
from typing import Any, TypeVar

import msgspec

from rollyard.formats import pod, variables
from rollyard.formats.outcomes import Outcome
from rollyard.sidecar.attempt import Attempt
from rollyard.sidecar.errors import AttemptFailed
from rollyard.util.retry import retry
from rollyard.util.text import decode_text

T = TypeVar("T")

MAX_BYTES = 8 << 10  # the longest that is found across two chunks of an output, to be redacted
_MOUNT_SECONDS = 90  # the kubelet fills the volume of a Secret that came late at its next sync


async def hand_out(attempt: Attempt) -> None:
    """Fills the plan in place, and starts the gate if the task needs one."""
    plan, folder = attempt.plan, attempt.paths.variables
    values = {
        name: await _read(folder / pod.variable_file(name), f"the variable {name}") for name in plan.secrets
    }
    password = (
        await _read(folder / pod.EGRESS_PASSWORD_FILE, "the egress proxy's password")
        if plan.egress_proxy
        else ""
    )
    for value in (*values.values(), password):
        attempt.redactor.add(value)
    if values:
        plan.task = _filled(plan.task, values)
        plan.containers = [_filled(each, values) for each in plan.containers]
        plan.phases[:] = [_filled(each, values) for each in plan.phases]
    await attempt.egress.start(plan, password, list(values.values()))


async def _read(path: Path, what: str) -> str:
    """Without the byte order mark and the last line's end that an editor adds."""

    async def read() -> bytes:
        return path.read_bytes()

    try:
        data = await retry(
            read, when=lambda error: isinstance(error, FileNotFoundError), seconds=_MOUNT_SECONDS
        )
        value = decode_text(data).rstrip("\r\n")
    except FileNotFoundError:
        problem = "is not in its Secret"
    except UnicodeDecodeError:
        problem = "is not text"
    else:
        if "\0" not in value and len(value.encode()) <= MAX_BYTES:
            return value
        problem = f"holds a NUL, or is longer than {MAX_BYTES >> 10} KiB"
    raise AttemptFailed(Outcome.SETUP_FAILED, f"{what} {problem}: correct the Secret")


def _filled(value: T, values: dict[str, str]) -> T:
    def walk(node: Any) -> Any:
        if isinstance(node, dict):
            return {key: walk(each) for key, each in node.items()}
        if isinstance(node, list):
            return [walk(each) for each in node]
        return (
            variables.with_secrets(node, lambda name: values.get(name, "")) if isinstance(node, str) else node
        )

    return msgspec.convert(walk(msgspec.to_builtins(value)), type(value))
