"""A patched task and a dataset that version 1 wrote must open for ever."""

from pathlib import Path

from rollyard.formats.task import Placement
from rollyard.storage.store import Store
from rollyard.tasks import bundles, datasets, folders

SAMPLES = Path(__file__).parent / "v1/tasks"
DATASET = f"file://{SAMPLES}/dataset"
IMAGE = "registry.example/envs:env-f7b4e0eaa0f75cc9b75484bf"
PLACED = [Placement(source="placed/numbers.txt", destination="/app/data/", chown="7:7", chmod=0o640)]


def test_a_patched_and_built_task_keeps_its_image_and_placements():
    environment = folders.read(folders.Folder("sum", SAMPLES / "patched")).manifest.environment
    assert (environment.image, environment.user, environment.placements) == (IMAGE, "dev", PLACED)
    assert environment.entrypoint[:2] == ["tini", "--"]


async def test_a_dataset_lists_resolves_and_unpacks(tmp_path):
    index = await datasets.read_index(Store(), DATASET)
    assert [(each.name, each.image, each.metadata) for each in index.tasks] == [
        ("sum", IMAGE, {"category": "sample"})
    ]
    assert [(each.name, each.unsupported) for each in index.broken] == [("multi", ["compose"])]
    manifest = await datasets.resolve(Store(), DATASET, "sum")
    assert (manifest.agent.timeout_seconds, manifest.environment.placements) == (60, PLACED)
    bundle = Path(datasets.bundle_uri(DATASET, manifest.digest).removeprefix("file://"))
    bundles.unpack(bundle, tmp_path, manifest.digest)
    assert (tmp_path / "placed/numbers.txt").read_text() == "1\n2\n"
