"""MinIO as a store of one's own, set up as the install guide says, with keys for one prefix only."""

import asyncio
import hashlib
import io
import json
import secrets
import tarfile
from types import SimpleNamespace

import pytest

from hack.dev import nodes, tools
from hack.dev.shell import run
from rollyard.storage.store import NotFound, Store, StoreRefused
from tests.cluster.harness import REWARD_ONE, unique
from tests.real.parts import answers, serving
from tests.support.host import free_port
from tests.support.small_tasks import write_task

URL = "s3://shared/evals"
POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Effect": "Allow",
            "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"],
            "Resource": ["arn:aws:s3:::shared/evals/*"],
        },
        {"Effect": "Allow", "Action": ["s3:ListBucket"], "Resource": ["arn:aws:s3:::shared"]},
    ],
}


@pytest.fixture(scope="module")
def minio(tmp_path_factory, tested):
    programs = tools.conda("minio", "minio-server=2025.01", "minio-client=2025.08") / "bin"
    (package,) = (programs.parent / "conda-meta").glob("minio-server-*.json")
    tested("MinIO", json.loads(package.read_text())["version"])
    folder, address = tmp_path_factory.mktemp("minio"), f"127.0.0.1:{free_port('127.0.0.1')}"
    endpoint, root_key, key = f"http://{address}", secrets.token_hex(), secrets.token_hex(16)
    env = {"HOME": str(folder), "MINIO_ROOT_USER": "root", "MINIO_ROOT_PASSWORD": root_key}
    env |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off"}
    command = [programs / "minio", "server", "--address", address, folder / "data"]

    def mc(*arguments):
        run(
            "env",
            f"HOME={folder}",
            f"MC_HOST_m=http://root:{root_key}@{address}",
            programs / "mc",
            *arguments,
        )

    with serving(command, lambda: answers(f"{endpoint}/minio/health/cluster"), folder / "log", env):
        (folder / "policy.json").write_text(json.dumps(POLICY))
        mc("mb", "m/shared")
        mc("admin", "user", "add", "m", "evals", key)
        mc("admin", "policy", "create", "m", "evals", folder / "policy.json")
        mc("admin", "policy", "attach", "m", "evals", "--user", "evals")
        options = {"endpoint": endpoint, "region": "us-east-1"}
        yield SimpleNamespace(
            key=key,
            options=options | {"access_key_id": "evals", "secret_access_key": key},
            options_in_pods=options | {"endpoint": nodes.Native().reach(endpoint)},
        )


@pytest.fixture(scope="module")
def release(minio, new_namespace):
    release = new_namespace("minio")
    keys = {"AWS_ACCESS_KEY_ID": "evals", "AWS_SECRET_ACCESS_KEY": minio.key}
    release.apply({"kind": "Secret", "metadata": {"name": "store-keys"}, "stringData": keys})
    store = {"url": URL, "secretName": "store-keys", "options": minio.options_in_pods}
    release.upgrade({"store": store | {"bundled": {"enabled": False}}})
    return release


def cli(release, *arguments):
    """As a user whose machine reaches the store at the address that the pods use."""
    return release.command(*nodes.Native().beside_pods("rollyard", *arguments)).stdout


def test_a_benchmark_is_pushed_run_reported_and_read(release, tmp_path):
    write_task(tmp_path / "tasks/one", release.task_image)
    write_task(tmp_path / "tasks/two", release.task_image, instruction="Write 42 there.")
    name = unique("baselines")
    cli(release, "run", tmp_path / "tasks", "--agent=oracle", "--agent=nop", "--name", name)
    scores = release.get("Benchmark", name)["status"]["scores"]
    assert {score["agent"]: score["meanReward"] for score in scores} == {"oracle": 1, "nop": 0}
    assert "right" in cli(release, "show", f"benchmark/{name}", "--task=two", "--agent=oracle")
    cli(release, "report", f"benchmark/{name}", "--out", tmp_path / "report.html")
    assert name in (tmp_path / "report.html").read_text()


async def test_a_large_output_arrives_whole(release, minio):
    """Above 5 MiB an upload goes in parts."""
    agent = "head -c 12000000 /dev/urandom >/logs/artifacts/large; sha256sum </logs/artifacts/large"
    folder = f"{release.run(agent, REWARD_ONE).wait('Completed')['artifacts']}/attempt-1"
    store = Store(minio.options)
    with tarfile.open(fileobj=io.BytesIO(await store.get(f"{folder}/outputs.tar.gz"))) as outputs:
        digest = hashlib.sha256(outputs.extractfile("artifacts/logs/artifacts/large").read()).hexdigest()
    assert digest in (await store.get(f"{folder}/agent.log")).decode()


async def test_of_many_writers_of_one_key_exactly_one_wins(minio):
    await Store(minio.options).check_conditional_writes(URL)
    for _ in range(20):
        uri = f"{URL}/{unique('race')}"
        won = await asyncio.gather(*(Store(minio.options).put_if_absent(uri, bytes([n])) for n in range(8)))
        assert won.count(True) == 1
        assert await Store(minio.options).get(uri) == bytes([won.index(True)])


async def test_a_refusal_is_told_from_a_missing_object(minio):
    store = Store(minio.options)
    with pytest.raises(NotFound):
        await store.get(f"{URL}/nothing")
    with pytest.raises(StoreRefused):
        await store.put("s3://shared/other-team/result.json", b"")
    with pytest.raises(StoreRefused):
        await Store(minio.options | {"secret_access_key": "wrong"}).get(f"{URL}/nothing")
