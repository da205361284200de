"""A report that a version-1 sidecar committed, for an agent that called a scripted model and hung."""

from pathlib import Path

from rollyard.attempts.classify import classify
from rollyard.formats import codec
from rollyard.formats.report import Report

SAMPLE = Path(__file__).parent / "v1/sidecar/report.json"


def test_a_version_1_report_gives_the_same_verdict():
    report = codec.decode(SAMPLE.read_bytes(), Report, SAMPLE.name)
    assert classify(None, report)[:3] == ("AgentTimeout", "the agent was stopped after 20s", 1)
    assert (report.agent.exit_code, report.capture.usage.calls) == (143, 2)
    assert report.grading.rewards == {"reward": 1}
    assert report.warnings == ["2 process(es) outlived the agent: sh, sleep"]
