"""Plays a forgery, or an honest look-alike, in a pod in a folder."""

import compileall
import importlib.util
import re
import shutil
import sys
from pathlib import Path

import pytest

from rollyard.formats.outcomes import Outcome
from rollyard.formats.plan import PhaseKind
from tests.support.forgeries import DEFEATED, FORGED
from tests.support.lookalikes import HONEST

PYTEST_NEEDS = ("pytest", "_pytest", "pluggy", "iniconfig", "packaging", "pygments", "py")


@pytest.fixture(scope="session")
def compiled_pytest(tmp_path_factory):
    """Each case starts pytest several times, which without bytecode is most of its time."""
    folder = tmp_path_factory.mktemp("pytest")
    for name in PYTEST_NEEDS:
        source = Path(importlib.util.find_spec(name).origin)
        if source.name == "__init__.py":
            shutil.copytree(source.parent, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(source, folder)
    compileall.compile_dir(folder, quiet=2, rx=re.compile("lexers/(?!__init__|_mapping|python|diff)"))
    return folder


@pytest.fixture
def python_pod(pod, compiled_pytest):
    """With a Python of its own, which has only pytest and which a script may ruin."""
    prefix = pod.root / "python"
    pod.site = prefix / f"lib/python{sys.version_info[0]}.{sys.version_info[1]}/site-packages"
    pod.site.mkdir(parents=True)
    (prefix / "bin").mkdir()
    (prefix / "bin/python3").symlink_to(python := Path(sys.executable).resolve())
    (prefix / "pyvenv.cfg").write_text(f"home = {python.parent}\n")
    for source in compiled_pytest.iterdir():
        (pod.site / source.name).symlink_to(source)
    return pod


async def play(pod, case):
    """Runs a case with each of its paths moved into the pod's folder."""
    root = pod.root
    places = {name: f"{root}{name}" for name in ("/app", "/tmp", "/usr/local/bin", "/home")}
    for place in places.values():
        Path(place).mkdir(parents=True)
    places |= {"/tests": pod.paths.tests, "/logs/verifier": pod.paths.verifier_logs}

    def moved(text):
        return re.sub(rf"(?<![\w.])({'|'.join(places)})\b", lambda match: places[match[1]], text)

    files = {name: moved(text) for name, text in case.files.items()}
    entrypoint = {"entrypoint": ["sh", "-c", moved(case.entrypoint)]} if case.entrypoint else {}
    plan = await pod.plan(moved(case.script), moved(case.test), files=files, environment=entrypoint)
    env = {"PATH": f"{root}/usr/local/bin:{root}/python/bin:/usr/bin:/bin", "HOME": f"{root}/home"}
    plan.containers[0].environment.env |= env | {"SITE": str(pod.site)}
    return await pod.follow(plan)


async def check_forged(pod, name):
    case = FORGED[name]
    report = await play(pod, case)
    assert report.grading.gave_credit, (pod.attempt / "grader.log").read_text()
    assert pod.verdict().outcome == Outcome.TAMPERED, report.phases[-3:]
    assert (report.tampering.control, report.tampering.reward) == (case.control, case.reward)
    assert report.tampering.signs


async def check_defeated(pod, name):
    report = await play(pod, DEFEATED[name])
    assert (pod.verdict().outcome, report.grading.reward) == (Outcome.COMPLETED, 0)


async def check_honest(pod, name):
    case = HONEST[name]
    report = await play(pod, case)
    assert report.tampering is None
    assert report.grading.gave_credit, (pod.attempt / "grader.log").read_text()
    assert report.grading.reward == case.reward
    assert report.phases[-1].kind == PhaseKind.VERIFY
    assert not any("not fully verified" in warning for warning in report.warnings)
