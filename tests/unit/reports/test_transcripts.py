import base64
import gzip
import json

from rollyard.reports.page import embed
from rollyard.reports.results import read_benchmark
from rollyard.storage.store import Store
from tests.unit.reports.runs import StoredRun, atif


async def embedded(run, limit=100, **options):
    packed = await embed.pack_transcripts(Store(), await read_benchmark(Store(), run.uri), limit, **options)
    return {
        run.plan.slot(at).name: json.loads(gzip.decompress(base64.b64decode(text)))
        for at, text in packed.items()
    }


async def test_a_long_record_keeps_both_ends_and_marks_the_cut(tmp_path):
    steps = [{"step_id": number, "source": "agent", "message": "m"} for number in range(1, 401)]
    steps[0]["message"] = "<" + "x" * 9000 + ">"
    run = StoredRun(tmp_path, "x")
    files = {**atif(*steps), "grader.log": b"<" + b"\xff" * 3_000_000 + b">"}
    run.end((0, 0, 0), 0, files=files)
    [found] = (await embedded(run)).values()

    assert [step.get("id") or step["note"] for step in found["steps"][149:152]] == [
        150,
        "100 steps left out",
        251,
    ]
    assert found["steps"][0]["text"].replace("x", "") == "<\n[... 1,002 characters left out ...]\n>"
    assert found["grader"].replace("\ufffd", "") == "<\n[... 2,980,002 bytes left out ...]\n>"
    assert found["agent"] is None


async def test_a_damaged_trajectory_costs_only_its_own_transcript(tmp_path):
    run = StoredRun(tmp_path, "x")
    run.end((0, 0, 0), 0, files={"trajectory.json": "{", "grader.log": "ran"})
    [found] = (await embedded(run)).values()
    assert "trajectory.json is not a valid" in found["problem"]
    assert found["grader"] == "ran"


async def test_a_small_allowance_covers_every_kind_of_ending_and_then_every_task(tmp_path):
    run = StoredRun(tmp_path, "xyz", rollouts=3).fill([1, 1, 1, 1, 1, 1, 1, 0, None])
    assert list(await embedded(run, 5)) == ["t2-a0-n1", "t2-a0-n2", "t0-a0-n0", "t1-a0-n0", "t2-a0-n0"]


async def test_a_flipped_task_gets_a_transcript_first(tmp_path):
    run = StoredRun(tmp_path, "xyz").fill([0, 1, 1])
    assert list(await embedded(run, 1, flipped={"z"})) == ["t2-a0-n0"]


async def test_transcripts_stop_at_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(embed, "MAX_TOTAL_BYTES", 400)
    run = await read_benchmark(Store(), StoredRun(tmp_path, "x", rollouts=9).fill([1] * 9).uri)
    packed = await embed.pack_transcripts(Store(), run, 100)
    assert 300 < sum(map(len, packed.values())) <= 400
