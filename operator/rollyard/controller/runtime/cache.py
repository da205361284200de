"""The latest known state of every object that the operator acts on.

Watches, relists and the answers to our own writes all feed it, in any order. Keeping the highest
resourceVersion, and remembering what was deleted, means that a reconciler always sees its own writes.
"""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable

from rollyard.api import names
from rollyard.kube.client import PODS, Kind, Object

Owner = tuple[str, str]  # kind and name

_TOMBSTONES = 20_000
_POD_SPEC = ("activeDeadlineSeconds", "schedulingGates", "nodeName")
_CONTAINER_BULK = ("allocatedResources", "resources", "user", "volumeMounts")


def owner_of(item: Object) -> Owner | None:
    """The Rollout or Benchmark that must hear of a change to this object."""
    metadata = item["metadata"]
    # The annotation outlives the reference, which `kubectl delete --cascade=orphan` removes.
    if name := metadata.get("annotations", {}).get(names.ROLLOUT_ANNOTATION):
        return "Rollout", name
    for reference in metadata.get("ownerReferences", ()):
        if reference.get("controller") and reference["apiVersion"].startswith(f"{names.GROUP}/"):
            return reference["kind"], reference["name"]
    return None


def _version(item: Object) -> int:
    return int(item["metadata"]["resourceVersion"])


def trimmed(kind: Kind, item: Object) -> Object:
    """An object without what the operator never reads."""
    metadata = {key: value for key, value in item["metadata"].items() if key != "managedFields"}
    metadata.get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
    spec, status = item.get("spec", {}), item.get("status", {})
    if kind == PODS:
        spec = {key: spec[key] for key in _POD_SPEC if key in spec}
        status = status | {
            part: [{key: each[key] for key in each if key not in _CONTAINER_BULK} for each in status[part]]
            for part in ("initContainerStatuses", "containerStatuses")
            if part in status
        }
    return {"metadata": metadata, "spec": spec, "status": status}


class Cache:
    """Holds `metadata`, `spec` (of a pod, next to nothing) and `status`. Callers must not change them."""

    def __init__(self, changed: Callable[[Kind, Object], None]) -> None:
        self._changed = changed
        self._items: defaultdict[tuple[Kind, str], dict[str, Object]] = defaultdict(dict)
        self._owned: dict[tuple[Kind, str, Owner | None], dict[str, Object]] = {}
        self._deleted: OrderedDict[str, None] = OrderedDict()

    def __len__(self) -> int:
        return sum(map(len, self._items.values()))

    def get(self, kind: Kind, namespace: str, name: str) -> Object | None:
        return self._items[kind, namespace].get(name)

    def all(self, kind: Kind, namespace: str) -> list[Object]:
        return list(self._items[kind, namespace].values())

    def owned(self, kind: Kind, namespace: str, owner: Owner) -> list[Object]:
        """By the owner's name, so it includes what an earlier object of that name left behind."""
        return list(self._owned.get((kind, namespace, owner), {}).values())

    def put(self, kind: Kind, item: Object) -> None:
        metadata = item["metadata"]
        namespace, name = metadata["namespace"], metadata["name"]
        known = self.get(kind, namespace, name)
        if metadata["uid"] in self._deleted or (known and _version(known) >= _version(item)):
            return
        item = trimmed(kind, item)
        if known and owner_of(known) != owner_of(item):
            self._drop(kind, known)
        self._items[kind, namespace][name] = item
        self._owned.setdefault((kind, namespace, owner_of(item)), {})[name] = item
        self._changed(kind, item)

    def remove(self, kind: Kind, item: Object) -> None:
        metadata = item["metadata"]
        self._deleted[metadata["uid"]] = None
        if len(self._deleted) > _TOMBSTONES:
            self._deleted.popitem(last=False)
        known = self.get(kind, metadata["namespace"], metadata["name"])
        if known and known["metadata"]["uid"] == metadata["uid"]:
            self._drop(kind, known)

    def retain(self, kind: Kind, namespace: str, uids: Iterable[str], version: str) -> None:
        """Forgets what a list at `version` did not show: a watch that restarts reports no deletions."""
        listed = set(uids)
        for item in self.all(kind, namespace):
            if item["metadata"]["uid"] not in listed and _version(item) <= int(version):
                self.remove(kind, item)

    def _drop(self, kind: Kind, item: Object) -> None:
        namespace, name = item["metadata"]["namespace"], item["metadata"]["name"]
        del self._items[kind, namespace][name]
        key = kind, namespace, owner_of(item)
        del self._owned[key][name]
        if not self._owned[key]:
            del self._owned[key]
        self._changed(kind, item)
