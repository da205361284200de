from rollyard.controller.runtime.cache import Cache, trimmed
from rollyard.kube.client import PODS


def pod(version, uid="u1", name="p"):
    annotations = {"rollyard.dev/rollout": "r"}
    metadata = {"namespace": "n", "name": name, "uid": uid, "resourceVersion": str(version)}
    return {"metadata": metadata | {"annotations": annotations}}


def versions(cache):
    return [item["metadata"]["resourceVersion"] for item in cache.owned(PODS, "n", ("Rollout", "r"))]


def test_a_late_event_does_not_undo_our_own_write():
    changes = []
    cache = Cache(lambda _, item: changes.append(item))
    for version in (10, 9, 10):
        cache.put(PODS, pod(version))
    assert versions(cache) == ["10"]
    assert len(changes) == 1


def test_a_late_answer_does_not_bring_back_a_deleted_object():
    cache = Cache(lambda *_: None)
    cache.remove(PODS, pod(11))
    cache.put(PODS, pod(10))
    assert versions(cache) == []


def test_a_late_deletion_spares_the_next_object_of_that_name():
    cache = Cache(lambda *_: None)
    cache.put(PODS, pod(20, uid="u2"))
    cache.remove(PODS, pod(11))
    assert versions(cache) == ["20"]


def test_a_relist_forgets_only_what_it_should_have_seen():
    cache = Cache(lambda *_: None)
    for version, name in ((5, "listed"), (6, "gone"), (30, "newer")):
        cache.put(PODS, pod(version, uid=name, name=name))
    cache.retain(PODS, "n", ["listed"], "20")
    assert versions(cache) == ["5", "30"]


def test_a_pod_is_kept_without_its_bulk_and_with_all_that_a_verdict_needs():
    container = {"name": "capture", "state": {"running": {}}, "imageID": "id"}
    status = {"phase": "Running", "containerStatuses": [container | {"volumeMounts": [{}], "resources": {}}]}
    whole = {"metadata": {"managedFields": [{}]}, "spec": {"containers": [{}]}, "status": status}
    kept = {"metadata": {}, "spec": {}, "status": {"phase": "Running", "containerStatuses": [container]}}
    assert trimmed(PODS, whole) == kept
