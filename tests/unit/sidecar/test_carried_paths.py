import pytest

from rollyard.formats.task import Artifact, Environment, ProcessSettings, TaskManifest
from rollyard.sidecar.errors import RunnerRefused
from rollyard.sidecar.paths import PodPaths
from rollyard.sidecar.phases.carry import carried


def sources(workdir, *artifacts, **fields):
    artifacts = [Artifact(source=source) for source in artifacts]
    task = TaskManifest(
        name="t",
        digest="d",
        environment=Environment(),
        agent=ProcessSettings(),
        verifier=ProcessSettings(),
        artifacts=artifacts,
        **fields,
    )
    return {each.source for each in carried(task, workdir, PodPaths())} - {"/logs/artifacts"}


def test_the_working_directory_and_the_artifacts_are_each_carried_once():
    assert sources("/app", "out.txt", "/app/a/b", "/apple/", "../etc/x") == {"/app", "/apple", "/etc/x"}


def test_the_tests_are_never_carried():
    assert sources("/app", "/tests", "/tests/test.sh") == {"/app"}


def test_a_task_written_for_a_separate_verifier_gets_what_it_declares():
    assert sources("/app", "/app/patch.diff", separate=True) == {"/app/patch.diff"}
    assert sources("/app", separate=True) == {"/app"}


def test_the_root_is_never_carried():
    assert sources("/", "/answer") == {"/answer"}
    with pytest.raises(RunnerRefused, match=r"set environment\.workdir"):
        sources("/")
    with pytest.raises(RunnerRefused, match="cannot carry over the artifact /"):
        sources("/app", "//")


def test_a_source_that_is_declared_twice_loses_only_what_both_exclude():
    twice = [Artifact(source="/out", exclude=["a", "b"]), Artifact(source="/out/", exclude=["b", "c"])]
    settings = ProcessSettings()
    task = TaskManifest(
        name="t", digest="d", environment=Environment(), agent=settings, verifier=settings, artifacts=twice
    )
    assert Artifact(source="/out", exclude=["b"]) in carried(task, "/app", PodPaths())
