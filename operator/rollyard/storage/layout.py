"""Where a rollout's files live. Every location is a whole URI."""

import msgspec

RESULT = "result.json"
REPORT = "report.json"
CALLS = "calls"
TRAJECTORY = "trajectory.json"
SAMPLES = "samples.jsonl"
AGENT_LOG = "agent.log"
GRADER_LOG = "grader.log"
BUILD_LOG = "build.log"
OUTPUTS = "outputs.tar.gz"


def join(uri: str, *parts: str) -> str:
    return "/".join([uri.rstrip("/"), *parts])


def is_under(uri: str, prefix: str) -> bool:
    """Compares whole segments, so that neither `data-other` nor `data/../other` lies under `data`."""
    segments = uri.rstrip("/").partition("://")[2].lstrip("/").split("/")
    plain = not any(segment in ("", ".", "..") for segment in segments) and not set(uri) & set("\\%?#")
    return plain and uri.isprintable() and join(uri, "").startswith(join(prefix, ""))


def rollout_folder(root: str, namespace: str, name: str, uid: str) -> str:
    return join(root, "rollouts", namespace, f"{name}-{uid[:8]}")


def benchmark_folder(root: str, namespace: str, name: str, uid: str) -> str:
    return join(root, "benchmarks", namespace, f"{name}-{uid[:8]}")


def slot_folder(benchmark: str, slot: str) -> str:
    """The artifacts of one Rollout of a Benchmark."""
    return join(benchmark, "slots", slot)


def workspace_part(number: int) -> str:
    """One part of an agent's kept work, below its attempt's folder."""
    return f"workspace/{number:06d}.gz"


def inline_dataset(root: str, namespace: str) -> str:
    """Where the operator keeps the bundles of inline tasks."""
    return join(root, "inline", namespace)


def agent_bundle(uri: str, digest: str) -> str:
    """An agent's folder, or its installed packages."""
    return join(uri, "bundles", f"{digest.removeprefix('sha256:')}.tar.gz")


class Artifacts(msgspec.Struct, frozen=True):
    """The folder that `status.artifacts` names."""

    uri: str

    @property
    def result(self) -> str:
        return join(self.uri, RESULT)

    def attempt(self, number: int, *parts: str) -> str:
        return join(self.uri, f"attempt-{number}", *parts)

    def report(self, number: int) -> str:
        return self.attempt(number, REPORT)
