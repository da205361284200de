"""A kubeconfig's credential plugin, as a real program, against a server on loopback that checks tokens."""

import asyncio
import json
import os
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rollyard.kube.client import Kube
from rollyard.util.errors import RollyardError

PLUGIN = f"""#!{sys.executable} -S
import json, os, sys
log = os.path.join(os.path.dirname(__file__), "runs")
print(os.environ["KUBERNETES_EXEC_INFO"], file=open(log, "a"), flush=True)
print("Open this link to log in", file=sys.stderr)
status = {{"token": f"token-{{len(open(log).readlines())}}", **json.loads(sys.argv[1])}}
print(json.dumps({{"status": status}}))
"""


class Cluster:
    valid = "token-1"

    def __init__(self, folder):
        self.folder, self.refused = folder, 0
        (folder / "bin").mkdir()
        (folder / "bin/login").write_text(PLUGIN)
        (folder / "bin/login").chmod(0o755)

    async def handle(self, request):
        if request.headers.get("Authorization") == f"Bearer {self.valid}":
            return web.json_response(await request.json())
        self.refused += 1
        return web.json_response({"message": "Unauthorized"}, status=401)

    def kubeconfig(self, name="one", status=None, **plugin):
        given = {"apiVersion": "client.authentication.k8s.io/v1", "command": "bin/login"}
        config = {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": "c", "user": "u", "namespace": name}}],
            "clusters": [{"name": "c", "cluster": {"server": self.url}}],
            "users": [{"name": "u", "user": {"exec": given | {"args": [json.dumps(status or {})]} | plugin}}],
        }
        (self.folder / name).write_text(json.dumps(config))
        return str(self.folder / name)

    @property
    def runs(self):
        return [json.loads(line) for line in (self.folder / "bin/runs").read_text().splitlines()]


@pytest.fixture
async def cluster(tmp_path):
    cluster, app = Cluster(tmp_path), web.Application()
    app.router.add_post("/echo", cluster.handle)
    async with TestServer(app) as server:
        cluster.url = str(server.make_url("")).rstrip("/")
        yield cluster


async def sixteen_calls(kube):
    calls = (kube.request("POST", "/echo", {"number": number}) for number in range(16))
    assert [answer["number"] for answer in await asyncio.gather(*calls)] == list(range(16))


async def test_a_relative_plugin_gets_the_cluster_and_its_prompt_is_shown(cluster, capfd):
    async with await Kube.connect(cluster.kubeconfig(provideClusterInfo=True)) as kube:
        await sixteen_calls(kube)
    assert [run["spec"] for run in cluster.runs] == [
        {"interactive": False, "cluster": {"server": cluster.url}}
    ]
    assert "Open this link" in capfd.readouterr().err


async def test_no_call_goes_out_with_a_token_that_has_expired(cluster):
    async with await Kube.connect(
        cluster.kubeconfig(status={"expirationTimestamp": "2001-01-01T00:00:00Z"})
    ) as kube:
        cluster.valid = "token-2"
        await sixteen_calls(kube)
    assert (len(cluster.runs), cluster.refused) == (2, 0)


async def test_a_token_that_is_revoked_is_renewed_once_for_all_calls(cluster):
    async with await Kube.connect(cluster.kubeconfig()) as kube:
        cluster.valid = "token-2"
        await sixteen_calls(kube)
    assert len(cluster.runs) == 2


@pytest.mark.parametrize(
    ("plugin", "words"),
    [
        ({"command": "no-such-login", "installHint": "Install it so."}, "cannot be run .* Install it so"),
        ({"command": "false"}, "failed: log in again"),
        ({"command": "true"}, "printed no ExecCredential"),
        ({"interactiveMode": "Always"}, "needs a terminal"),
    ],
)
async def test_a_plugin_that_fails_is_named(cluster, plugin, words):
    with pytest.raises(RollyardError, match=words):
        await Kube.connect(cluster.kubeconfig(**plugin))


async def test_the_first_files_context_is_the_current_one(cluster):
    async with await Kube.connect(os.pathsep.join(map(cluster.kubeconfig, ["one", "two"]))) as kube:
        assert kube.namespace == "one"
