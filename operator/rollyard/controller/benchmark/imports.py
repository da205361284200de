"""Has a short-lived pod import a git source, so that the operator never runs git or reads a Secret."""

import time

from rollyard.api import names
from rollyard.api.benchmark import BenchmarkSpec, GitSource
from rollyard.api.settings import Tenant
from rollyard.attempts.pod_facts import PodFacts, read_pod
from rollyard.attempts.starting import GATED, obstacle
from rollyard.controller.benchmark.children import owned
from rollyard.controller.benchmark.git import GitError, folder_in_repository
from rollyard.controller.benchmark.import_pod import CONTAINER, build_import_pod
from rollyard.controller.benchmark.importer import SECRET_DIR, Answer, Request
from rollyard.controller.benchmark.unplanned import PlanError, Waiting
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.policy import start_limit
from rollyard.formats import codec
from rollyard.kube.client import PODS, KubeError, Object
from rollyard.util import timestamps
from rollyard.util.durations import format_duration

_TRIES = 3  # for a pod that ends without an answer
_STORE_PAUSE_SECONDS = 10


class Import:
    """One Benchmark's import. The pod is kept until the plan is written, so a restart loses nothing."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lost = 0
        self._not_before = 0.0

    async def result(self, item: Object, spec: BenchmarkSpec, git: GitSource) -> tuple[str, str]:
        """The commit and its dataset. Raises Waiting until there is one, and PlanError if there is none."""
        namespace, name, uid = (item["metadata"][key] for key in ("namespace", "name", "uid"))
        tenant = self._context.tenants[namespace]
        request = _request(git, tenant)
        pod_name = f"{names.shorten(name, 32)}-{uid[:5]}-import-{spec.retry_round or 0}"
        importing = f"importing {git.url} in pod {pod_name}"
        pod = self._context.cache.get(PODS, namespace, pod_name)
        if pod is None:
            if (early := self._not_before - time.monotonic()) > 0:
                raise Waiting("WaitingForStore", f"{importing}: waiting for the store", early)
            await self._create(
                build_import_pod(self._context.settings, tenant, item, spec, pod_name, request)
            )
        elif pod["metadata"].get("deletionTimestamp"):
            await self._context.delete(PODS, pod, grace=0)  # it holds nothing, and its node may be lost
        elif (facts := read_pod(pod)).ended or _answer(facts):  # an injected sidecar keeps a pod running
            if commit := await self._conclude(pod):
                return commit, request.dataset(commit)
        elif pod["status"].get("phase") != "Running":
            self._await_start(pod, item, git, importing)
        raise Waiting("Importing", importing)

    async def clear(self, item: Object) -> None:
        namespace, name, uid = (item["metadata"][key] for key in ("namespace", "name", "uid"))
        for pod in owned(self._context, PODS, namespace, name, uid):
            if not pod["metadata"].get("deletionTimestamp"):
                await self._context.delete(PODS, pod)

    async def _create(self, pod: Object) -> None:
        try:
            await self._context.create(PODS, pod["metadata"]["namespace"], pod)
        except KubeError as error:
            if error.status in (400, 422):
                raise PlanError("ImportFailed", f"the API server refuses the import pod: {error}") from error
            raise

    async def _conclude(self, pod: Object) -> str | None:
        """The commit of a pod that has ended, or None if another pod should try."""
        facts = read_pod(pod)
        answer = _answer(facts)
        if answer and answer.commit:
            return answer.commit
        if answer and not answer.store_down:
            raise PlanError("ImportFailed", answer.error or "the import failed")
        if not answer and self._lost + 1 >= _TRIES:
            raise PlanError(
                "ImportFailed", f"{_TRIES} import pods ended without an answer: {_last_words(facts)}"
            )
        await self._context.delete(PODS, pod, grace=0)
        if answer:
            self._not_before = time.monotonic() + _STORE_PAUSE_SECONDS
            raise Waiting("WaitingForStore", f"waiting for the store: {answer.error}", _STORE_PAUSE_SECONDS)
        self._lost += 1
        return None

    def _await_start(self, pod: Object, item: Object, git: GitSource, importing: str) -> None:
        limit = start_limit(item["spec"].get("template", {}).get("spec", {}), self._context.settings)
        left = (timestamps.seconds(pod["metadata"]["creationTimestamp"]) or 0) + limit - time.time()
        facts = read_pod(pod)
        blocked, container = obstacle(facts), facts.container(CONTAINER)
        why = blocked.message
        if container.reason not in ("", "ContainerCreating"):
            why = f"{container.reason}: {container.message}"
        elif git.secret_ref and blocked.reason == "Starting":
            # A pod whose Secret is missing says no more than that, and starts once the Secret appears.
            why += f", and needs Secret {git.secret_ref.name} to exist"
        if blocked.reason == GATED:
            raise Waiting("Importing", f"{importing}: {why}")
        if left <= 0:
            raise PlanError(
                "ImportFailed", f"the import did not start within {format_duration(limit)}: {why}"
            )
        raise Waiting("Importing", f"{importing}: {why}", left)


def _request(git: GitSource, tenant: Tenant) -> Request:
    if not tenant.dataset_prefixes:
        raise PlanError("DatasetNotAllowed", f"give namespace {tenant.name} datasetPrefixes in the chart")
    try:
        folder_in_repository(git.path)
    except GitError as error:
        raise PlanError("ImportFailed", str(error)) from error
    return Request(
        url=git.url,
        ref=git.ref,
        path=git.path,
        secret=SECRET_DIR if git.secret_ref else None,
        prefix=tenant.dataset_prefixes[0],
        store_options=tenant.store.options,
    )


def _answer(facts: PodFacts) -> Answer | None:
    try:
        return codec.decode(facts.container(CONTAINER).message, Answer, "the termination message")
    except codec.FormatError:
        return None


def _last_words(facts: PodFacts) -> str:
    source = facts if facts.reason else facts.container(CONTAINER)
    return f"{source.reason} {source.message[-300:]}".strip()
