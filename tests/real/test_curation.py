"""From two tarballs to a checked dataset, as in docs/guides/curate.md. The model is a scripted one.

All 200 tasks are patched, built and solved. The first 30, which have every skill and every verdict, are
checked; ROLLYARD_FULL=1 checks all, at a cost of about 370 pods.
"""

import json
import os
from collections import Counter
from types import SimpleNamespace

import pytest

from hack.dev import images
from rollyard.storage.store import Store
from rollyard.tasks.datasets import read_index
from tests.cluster.harness import unique
from tests.support import nemotron
from tests.support.building import build_flags
from tests.support.scripts import Script

FULL = os.environ.get("ROLLYARD_FULL") == "1"
SECONDS = 3000 if FULL else 900
FAULTS = [verdict for verdict in nemotron.VERDICTS if verdict != "Passed"]
PLANT = {
    number: FAULTS[turn % len(FAULTS)] for turn, number in enumerate([*range(2, 30, 3), *range(37, 200, 13)])
}

pytestmark = pytest.mark.timeout(SECONDS + 300)


@pytest.fixture(scope="module")
def curated(cluster, tmp_path_factory):
    root = tmp_path_factory.mktemp("curation")
    generated = nemotron.generate(root / "published", 200, base=images.build("task"), plant=PLANT)
    tasks, kept = root / "tasks", f"{cluster.tenant['datasetPrefixes'][0]}/{unique('checked')}"
    model = Script(cluster, **generated.script()).url.replace(
        cluster.model_url, cluster.forward("service/scripted-model", 8000)
    )
    checked = generated.tasks if FULL else generated.tasks[:30]
    subset = [] if FULL else [f"--include={task.name}" for task in checked]

    def step(*arguments, **options):
        done = cluster.cli("tasks", *arguments, "-o", "json", timeout=SECONDS, **options)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    return SimpleNamespace(
        checked=checked,
        kept=kept,
        patch=step("patch", *generated.tarballs, "--out", tasks),
        build=step("build", tasks, *build_flags()),
        solve=step(
            "solve", tasks, "--in-place", "--model=m", f"--base-url={model}", "--retries=0", check=False
        ),
        check=step(
            "check", tasks, *subset, "--by=category", "--parallelism=8", "--repeats=1", "--keep", kept
        ),
    )


def test_two_hundred_images_become_ten(curated):
    assert (curated.patch["imagesBefore"], curated.patch["imagesAfter"]) == (200, 10)
    assert len(set(curated.build["images"].values())) == 10


def test_the_model_solves_all_but_the_tasks_on_which_it_is_silent(curated):
    silent = list(PLANT.values()).count("NoSolution")
    assert (curated.solve["written"], curated.solve["failed"]) == (200 - silent, silent)


def test_each_verdict_occurs_where_it_was_planted(curated):
    planted = {task.name: task.verdict for task in curated.checked}
    assert set(planted.values()) == set(nemotron.VERDICTS)
    assert {row["name"]: row["verdict"] for row in curated.check["tasks"]} == planted
    lacking = list(planted.values()).count("MissingDependency")
    assert curated.check["missingDependencies"] == {nemotron.MISSING_PROGRAM: lacking}


def test_the_rates_are_broken_down_by_skill(curated):
    assert {skill: tally["verdicts"] for skill, tally in curated.check["by"]["category"].items()} == {
        skill: Counter(task.verdict for task in curated.checked if task.skill == skill)
        for skill in nemotron.SKILLS
    }


def test_no_pod_is_spent_where_it_cannot_change_a_verdict(curated):
    counts = Counter(task.verdict for task in curated.checked)
    oracles, nops = counts.total() - counts["NoSolution"], counts["Passed"] + counts["PassesWithNop"]
    assert curated.check["rolloutsStarted"] == oracles + nops


async def test_the_kept_dataset_is_exactly_the_tasks_that_passed(cluster, curated):
    index = await read_index(Store(cluster.store.options), curated.kept)
    assert {task.name for task in index.tasks} == {
        task.name for task in curated.checked if task.verdict == "Passed"
    }
