"""A name is reattached to only while everything that its spec refers to is as it was."""

import copy
from types import SimpleNamespace

import pytest

import rollyard
from rollyard.api.settings import Tenant
from rollyard.client.connection import Connection
from rollyard.client.reattach import check_same
from rollyard.formats import codec
from rollyard.storage.store import Store
from rollyard.tasks import datasets, folders
from rollyard.tasks.datasets.selection import select_tasks
from tests.support.small_tasks import write_task
from tests.unit.reports.runs import StoredRun

AGENT = {"command": ["agent"], "model": {"name": "m", "baseURL": "http://old/v1"}}
URI = "s3://bucket/dataset"


class FolderStore(Store):
    def __init__(self, folder):
        super().__init__()
        self._folder = folder

    def _open(self, uri, **options):
        return super()._open(uri.replace("s3://bucket", f"file://{self._folder}"), **options)


@pytest.fixture
async def world(tmp_path):
    store, agents = FolderStore(tmp_path), {"a": {"spec": copy.deepcopy(AGENT)}}

    async def push(**instructions):
        for name, text in instructions.items():
            write_task(tmp_path / "tasks" / name, "image", instruction=text)
        tasks = [folders.read(folder, {}) for folder in folders.find(tmp_path / "tasks")]
        await datasets.push(store, URI, tasks)

    async def get(_, __, name):
        return agents.get(name)

    await push(kept="one", skipped="two")
    run, snapshot = StoredRun(tmp_path / "run", []), rollyard.AgentSpec.model_validate(AGENT).dump()
    run.plan.tasks = select_tasks(await datasets.read_index(store, URI), None, {})[0][:1]
    run.plan.dataset, run.plan.agents[0].spec = URI, snapshot
    run.write("plan.json", codec.encode(run.plan))
    benchmark = {
        "kind": "Benchmark",
        "spec": {"dataset": {"uri": URI}, "agentRefs": [{"name": "a"}], "select": {"exclude": ["skipped"]}},
        "status": {"artifacts": run.uri},
    }
    rollout = {
        "kind": "Rollout",
        "spec": {"agentRef": {"name": "a"}, "task": {"dataset": {"uri": URI, "name": "kept"}}},
        "status": {"agentSnapshot": snapshot, "taskDigest": run.plan.tasks[0].digest},
    }
    connection = Connection(SimpleNamespace(get=get), Tenant(name="ns", store={"url": URI}), store)

    async def reattach(kind):
        existing = {"benchmark": benchmark, "rollout": rollout}[kind] | {"metadata": {"name": "old"}}
        await check_same(connection, existing, existing["spec"])

    return SimpleNamespace(agents=agents, push=push, reattach=reattach, benchmark=benchmark)


@pytest.mark.parametrize("kind", ["benchmark", "rollout"])
async def test_an_edited_agent_is_refused_and_a_deleted_one_is_not(world, kind):
    await world.reattach(kind)
    world.agents["a"]["spec"]["model"]["sampling"] = {"temperature": 1}
    with pytest.raises(rollyard.NameTaken, match=r"AgentSpec a was edited \(model\.sampling"):
        await world.reattach(kind)
    world.agents.clear()
    await world.reattach(kind)


@pytest.mark.parametrize("kind", ["benchmark", "rollout"])
async def test_a_task_that_was_pushed_again_is_refused_only_if_the_run_has_it(world, kind):
    await world.push(skipped="edited")
    await world.reattach(kind)
    await world.push(kept="edited")
    with pytest.raises(rollyard.NameTaken, match=r"kept.*use another name"):
        await world.reattach(kind)


async def test_so_is_a_dataset_that_has_grown(world):
    await world.push(added="three")
    with pytest.raises(rollyard.NameTaken, match=r"1 task of its dataset changed \(added\)"):
        await world.reattach("benchmark")


async def test_an_agent_may_follow_its_server_to_where_the_run_has(world):
    world.agents["a"]["spec"]["model"]["baseURL"] = "http://new/v1"
    with pytest.raises(rollyard.NameTaken, match="retry --base-url"):
        await world.reattach("benchmark")
    world.benchmark["spec"]["endpoints"] = {"a": {"baseURL": "http://new/v1"}}
    await world.reattach("benchmark")
