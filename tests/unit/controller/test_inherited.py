import pytest

from rollyard.api import names
from rollyard.api.agent import AgentSpec
from rollyard.api.settings import Settings
from rollyard.controller.runtime.cache import Cache
from rollyard.controller.runtime.inherited import benchmark_of, settings_for, with_endpoint
from rollyard.kube.client import BENCHMARKS
from rollyard.util.errors import RollyardError

OLD_KEY, NEW_KEY = {"name": "old", "key": "k"}, {"name": "new", "key": "k"}
MODEL = {"name": "m", "baseURL": "http://old/v1", "apiKeySecretRef": OLD_KEY}
SETTINGS = Settings(
    image="ours",
    namespaces=[{"name": "ns", "store": {"url": "s3://b"}}],
    operator_namespace="ns",
    defaults={"retries": 5, "pod": {"runtimeClassName": "gvisor"}},
    toolchains={"codex": "new"},
)


@pytest.mark.parametrize(
    ("endpoints", "moved"),
    [
        ({}, {}),
        ({"other": {"baseURL": "http://new/v1"}}, {}),
        ({"a": {"baseURL": "http://new/v1"}}, {"baseURL": "http://new/v1"}),
        ({"a": {"apiKeySecretRef": NEW_KEY}}, {"apiKeySecretRef": NEW_KEY}),
    ],
)
def test_an_endpoint_replaces_only_what_it_names_for_its_own_agent(endpoints, moved):
    agent = AgentSpec(preset="codex", model=MODEL)
    before = agent.dump()
    after = with_endpoint(agent, "a", {"spec": {"endpoints": endpoints}})
    assert after.dump() == before | {"model": before["model"] | moved}
    assert agent.dump() == before


def test_a_rollout_does_not_follow_a_later_benchmark_of_its_owners_name():
    cache = Cache(lambda *_: None)
    cache.put(BENCHMARKS, {"metadata": {"namespace": "ns", "name": "b", "uid": "2", "resourceVersion": "1"}})

    def owned_by(uid):
        return {"metadata": {"namespace": "ns", "ownerReferences": [{"name": "b", "uid": uid}]}}

    assert benchmark_of(cache, owned_by("2"))["metadata"]["name"] == "b"
    assert benchmark_of(cache, owned_by("1")) is None


def pinned(text):
    return {"metadata": {"annotations": {names.PINNED_ANNOTATION: text}}}


def test_pinned_settings_replace_the_charts_whole_even_where_they_were_unset():
    settings = settings_for(pinned('{"defaults": {"retries": 1}}'), SETTINGS)
    assert settings.defaults.retries == 1
    assert (settings.defaults.pod.runtime_class_name, settings.toolchains) == (None, {})
    assert settings_for({"metadata": {}}, SETTINGS) is SETTINGS


def test_the_annotation_cannot_choose_the_image_that_holds_the_credentials():
    with pytest.raises(RollyardError, match="image: Extra inputs"):
        settings_for(pinned('{"image": "theirs"}'), SETTINGS)
