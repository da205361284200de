"""The build pod's helper, with a stand-in registry that gives tokens, and the test in buildah's place."""

import asyncio
import base64
import contextlib
import hashlib
import json
import socket

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from rollyard.formats.build import BuiltImage, StoredRecipe
from rollyard.helpers.build import buildah, program
from rollyard.helpers.build.messages import BuildRequest
from rollyard.storage.store import Store
from rollyard.tasks import datasets, folders
from rollyard.tasks.datasets.read import context_uri, recipe_uri
from tests.support.task_folders import write_task

LOGIN = "Basic " + base64.b64encode(b"robot:the-password").decode()
CONFIG = json.dumps({"config": {"User": "app", "Entrypoint": ["/init"]}}).encode()
CONFIG_DIGEST = f"sha256:{hashlib.sha256(CONFIG).hexdigest()}"
MANIFEST = json.dumps({"config": {"digest": CONFIG_DIGEST}}).encode()


class Registry:
    """Its one login may write anywhere."""

    def __init__(self):
        self.objects, self.scopes = {}, set()

    async def handle(self, request):
        path, given = request.path.removeprefix("/v2/"), request.headers.get("Authorization")
        if path == "/token":
            self.scopes.add(request.query["scope"])
            return web.json_response({"token": "t"}, status=200 if given == LOGIN else 401)
        if given != "Bearer t":
            challenge = f'Bearer realm="http://{request.host}/token",service="test"'
            return web.Response(status=401, headers={"WWW-Authenticate": challenge})
        if request.method == "POST":
            return web.Response(status=202, headers={"Location": f"/v2/{path}1?state=a%3D"})
        if request.method == "GET":
            return web.Response(body=self.objects[path]) if path in self.objects else web.Response(status=404)
        data = await request.read()
        folder = path.replace("/uploads/1", "/x").rpartition("/")[0]
        self.objects[f"{folder}/sha256:{hashlib.sha256(data).hexdigest()}"] = data
        if "/manifests/" in path:
            self.objects[path] = data
        else:
            assert dict(request.query) == {"state": "a=", "digest": CONFIG_DIGEST}
        return web.Response(status=201)


class Pod:
    def __init__(self, folder, registry, request):
        self.folder, self.registry, self.request = folder, registry, request

    async def run(self):
        return await program.run(self.request, self.folder / "in", self.folder / "out")

    @contextlib.asynccontextmanager
    async def building(self, log="", code="0"):
        """A session with the gateway. `answer` is set after the block."""
        running = asyncio.create_task(self.run())
        while not (self.folder / "in" / buildah.SCRIPT).exists():
            assert not running.done(), running.result()
            await asyncio.sleep(0.01)
        ((address, entry),) = json.loads((self.folder / "in/auth.json").read_text())["auths"].items()
        async with aiohttp.ClientSession(
            f"http://{address}", headers={"Authorization": f"Basic {entry['auth']}"}
        ) as http:
            yield http
        if log is not None:
            (self.folder / "out" / buildah.LOG).write_text(log)
        if code:
            (self.folder / "out" / buildah.EXIT_CODE).write_text(code)
        self.answer = await running


@pytest.fixture
async def pod(tmp_path):
    for name in ("in", "out", "secret"):
        (tmp_path / name).mkdir()
    files = {
        "environment/Dockerfile": "FROM base\nCOPY used empty/ /\n",
        "environment/used": "1",
        "environment/unused": "",
    }
    write_task(tmp_path / "task", files)
    dataset, digest = (
        f"file://{tmp_path}/dataset",
        folders.read(*folders.find(tmp_path / "task")).recipes[0].digest,
    )
    await datasets.push(Store(), dataset, tmp_path / "task")
    recipe = await Store().load(recipe_uri(dataset, digest), StoredRecipe)
    registry, app = Registry(), web.Application()
    app.router.add_route("*", "/{path:.*}", registry.handle)
    async with TestServer(app) as server:
        host = f"127.0.0.1:{server.port}"
        login = {"auths": {f"https://{host}/v1/": {"username": "robot", "password": "the-password"}}}
        (tmp_path / "secret/.dockerconfigjson").write_text(json.dumps(login))
        request = BuildRequest(
            digest=digest,
            recipe=recipe,
            context=context_uri(dataset, recipe.archive),
            record=f"file://{tmp_path}/record.json",
            log=f"file://{tmp_path}/build.log",
            repository=f"{host}/builds/ours",
            tag="env-1",
            secret=str(tmp_path / "secret"),
            plain_http=[host],
            mirrors={"docker.io": f"{host}/hub"},
            registry_seconds=0,
        )
        yield Pod(tmp_path, registry, request)


async def test_an_image_is_pushed_with_a_token_for_one_repository_and_recorded_by_digest(pod):
    pod.registry.objects["hub/library/base/manifests/latest"] = b"base"
    async with pod.building() as http:
        assert await (await http.get("/v2/in/docker.io/library/base/manifests/latest")).read() == b"base"
        location = (await http.post("/v2/out/blobs/uploads/")).headers["Location"]
        assert (await http.put(location, params={"digest": CONFIG_DIGEST}, data=CONFIG)).status == 201
        assert (await http.put(f"/v2/out/manifests/{'c' * 64}", data=b"cached")).status == 201
        assert await (await http.get(f"/v2/out/manifests/{'c' * 64}")).read() == b"cached"
        assert (await http.put("/v2/out/manifests/image", data=MANIFEST)).status == 201
    assert pod.answer.error is None
    image = f"{pod.request.repository}:env-1@sha256:{hashlib.sha256(MANIFEST).hexdigest()}"
    assert await Store().load(pod.request.record, BuiltImage) == BuiltImage(
        image=image, user="app", entrypoint=["/init"]
    )
    assert {scope for scope in pod.registry.scopes if "push" in scope} == {"repository:builds/ours:pull,push"}
    assert sorted(path.name for path in (pod.folder / "in/recipe/context").iterdir()) == ["empty", "used"]
    shown = "".join(path.read_text() for path in (pod.folder / "in").iterdir() if path.is_file())
    assert "the-password" not in shown
    assert LOGIN.split()[1] not in shown


async def test_a_build_can_write_no_other_image(pod):
    async with pod.building(code="1") as http:
        host = pod.request.plain_http[0].replace(":", "_")
        for path in (
            "builds/theirs/manifests/env-1",
            f"in/{host}/builds/theirs/manifests/env-1",
            "out/manifests/env-2",
        ):
            assert (await http.put(f"/v2/{path}", data=MANIFEST)).status == 403
        assert (await http.delete("/v2/out/manifests/image")).status == 403
        assert (
            await http.put("/v2/out/manifests/image", data=MANIFEST, headers={"Authorization": ""})
        ).status == 401
    assert pod.registry.objects == {}


async def test_a_log_that_is_a_link_is_not_followed(pod):
    async with pod.building(log=None, code="1"):
        (pod.folder / "out" / buildah.LOG).symlink_to(pod.folder / "secret/.dockerconfigjson")
    assert (pod.folder / "build.log").read_text() == ""


@pytest.mark.parametrize(
    ("log", "code", "words", "task_at_fault"),
    [
        (
            "STEP 1/2: FROM base\nSTEP 2/2: RUN make\nno rule\x1b[2J\n",
            "2",
            r"`RUN make` failed: no rule\x1b[2J",
            True,
        ),
        (
            "[1/2] STEP 1/2: FROM base\nmanifest unknown\n",
            "125",
            "base image of `FROM base` cannot be pulled",
            True,
        ),
        (
            "STEP 2/2: RUN sleep 999\n",
            None,
            "at `RUN sleep 999`: mend that step, or raise build_timeout_sec",
            True,
        ),
        ("Error during unshare(CLONE_NEWUSER)\n", buildah.CANNOT_RUN, "builds.unconfined", False),
    ],
)
async def test_a_failed_build_is_explained(pod, log, code, words, task_at_fault):
    pod.request.recipe.seconds = 600 if code else 0.01
    async with pod.building(log, code):
        pass
    assert words in pod.answer.error
    assert (pod.answer.task_at_fault, (pod.folder / "build.log").read_text()) == (task_at_fault, log)


async def test_a_registry_that_is_down_is_not_the_tasks_fault(pod):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        pod.request.repository = f"127.0.0.1:{deaf.getsockname()[1]}/builds/ours"
        answer = await pod.run()
    assert ("does not answer" in answer.error, answer.task_at_fault) == (True, False)


@pytest.mark.parametrize(
    ("change", "words"), [({"secret": None}, "builds.secretName"), ({"plain_http": []}, "builds.plainHTTP")]
)
async def test_a_registry_that_will_take_nothing_is_named_before_the_build(pod, change, words):
    for name, value in change.items():
        setattr(pod.request, name, value)
    assert words in (await pod.run()).error
    assert not (pod.folder / "in" / buildah.SCRIPT).exists()


async def test_a_context_is_built_only_under_its_own_digest(pod):
    pod.request.digest = f"sha256:{'0' * 64}"
    assert "does not have the digest" in (await pod.run()).error
