"""Has a helper pod import a git source, so that the operator never runs git or reads a Secret."""

from rollyard.api import names
from rollyard.api.benchmark import GitSource
from rollyard.api.settings import Settings, Tenant
from rollyard.attempts.starting import GATED, Obstacle
from rollyard.controller.benchmark.children import owned, owner_reference
from rollyard.controller.benchmark.plan_errors import PlanError, Waiting
from rollyard.controller.pods import helper_pods
from rollyard.controller.pods.helper_pods import HelperFailed, HelperPod
from rollyard.controller.runtime.context import Context
from rollyard.controller.runtime.policy import start_limit
from rollyard.formats.pod import WORK_DIR
from rollyard.helpers import importer
from rollyard.helpers.git import GitError, folder_in_repository
from rollyard.helpers.importer import ImportAnswer, ImportRequest
from rollyard.kube.client import PODS, Object
from rollyard.util import timestamps
from rollyard.util.durations import format_duration

_KIND = "import"
_SECRET_DIR = "/rollyard/git"
_DEADLINE_SECONDS = 3600
_DISK_LIMIT = "20Gi"
_STORE_PAUSE_SECONDS = 10


class GitImport:
    """One Benchmark's import. The pod is kept until the plan is written, so a restart loses nothing."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._helper: HelperPod[ImportAnswer] | None = None
        self._not_before = 0.0
        self._gated = False
        self._admitted = 0.0  # when its pod last left a scheduling gate

    async def result(self, item: Object, git: GitSource) -> tuple[str, str]:
        """The commit and its dataset. Raises Waiting until there is one, and PlanError if there is none."""
        context = self._context
        tenant = context.tenants[item["metadata"]["namespace"]]
        request = _request(git, tenant)
        body = _build_pod(context.settings, tenant, item, git, request)
        helper = self._helper = self._helper or HelperPod(context, body, ImportAnswer)
        importing = f"importing {git.url} in pod {helper.name}"
        if (early := self._not_before - context.now()) > 0:
            raise Waiting("WaitingForStore", f"{importing}: waiting for the store", early)
        try:
            answer = await helper.poll()
        except HelperFailed as error:
            raise PlanError("ImportFailed", str(error)) from error
        if isinstance(answer, Obstacle):
            raise self._delay(item, git, answer, helper.pod, importing)
        if answer.commit:
            return answer.commit, request.dataset(answer.commit)
        if not answer.store_down:
            raise PlanError("ImportFailed", answer.error or "the import failed")
        await helper.delete()
        self._not_before = context.now() + _STORE_PAUSE_SECONDS
        raise Waiting("WaitingForStore", f"waiting for the store: {answer.error}", _STORE_PAUSE_SECONDS)

    async def clear(self, item: Object) -> None:
        """Deletes the Benchmark's import pods."""
        namespace, name, uid = (item["metadata"][key] for key in ("namespace", "name", "uid"))
        self._helper = None
        await helper_pods.delete_helpers(
            self._context, _KIND, owned(self._context, PODS, namespace, name, uid)
        )

    def _delay(
        self, item: Object, git: GitSource, blocked: Obstacle, pod: Object | None, importing: str
    ) -> Waiting | PlanError:
        why, now = blocked.message, self._context.now()
        if self._gated:
            self._admitted = now
        self._gated = blocked.reason == GATED
        if pod is None or blocked.reason in (GATED, helper_pods.RUNNING):
            return Waiting("Importing", f"{importing}: {why}")
        if git.secret_ref and blocked.reason == "Starting":
            # A pod whose Secret is missing says no more than that, and starts once the Secret appears.
            why += f", and needs Secret {git.secret_ref.name} to exist"
        limit = start_limit(item["spec"].get("template", {}).get("spec", {}), self._context.settings)
        left = (
            max(timestamps.seconds(pod["metadata"]["creationTimestamp"]) or 0, self._admitted) + limit - now
        )
        if left <= 0:
            return PlanError(
                "ImportFailed", f"the import did not start within {format_duration(limit)}: {why}"
            )
        return Waiting("Importing", f"{importing}: {why}", left)


def _request(git: GitSource, tenant: Tenant) -> ImportRequest:
    if not tenant.dataset_prefixes:
        raise PlanError("DatasetNotAllowed", f"give namespace {tenant.name} datasetPrefixes in the chart")
    try:
        folder_in_repository(git.path)
    except GitError as error:
        raise PlanError("ImportFailed", str(error)) from error
    return ImportRequest(
        url=git.url,
        ref=git.ref,
        path=git.path,
        secret=_SECRET_DIR if git.secret_ref else None,
        prefix=tenant.dataset_prefixes[0],
        store_options=tenant.store.options,
    )


def _build_pod(
    settings: Settings, tenant: Tenant, item: Object, git: GitSource, request: ImportRequest
) -> Object:
    """The import's pod. It is placed as the chart's defaults say: the template's `pod` is about sandboxes."""
    name, uid = item["metadata"]["name"], item["metadata"]["uid"]
    container = helper_pods.helper_container(settings, tenant, importer, request)
    container["env"].append({"name": "TMPDIR", "value": WORK_DIR})
    container["volumeMounts"] = [{"name": "work", "mountPath": WORK_DIR}]
    volumes: list[Object] = [{"name": "work", "emptyDir": {"sizeLimit": _DISK_LIMIT}}]
    if git.secret_ref:
        container["volumeMounts"].append({"name": "git", "mountPath": _SECRET_DIR, "readOnly": True})
        volumes.append({"name": "git", "secret": {"secretName": git.secret_ref.name}})
    metadata = {
        "name": f"{names.shorten(name, 32)}-{uid[:5]}-import-{item['spec'].get('retryRound', 0)}",
        "labels": {names.ROLE_LABEL: _KIND, names.BENCHMARK_LABEL: names.shorten(name)},
        "ownerReferences": [owner_reference(name, uid)],
    }
    spec = {"containers": [container], "volumes": volumes, "activeDeadlineSeconds": _DEADLINE_SECONDS}
    return helper_pods.build_helper_pod(settings, tenant, _KIND, metadata, spec)
