import pytest

from rollyard.api.benchmark import Select
from rollyard.client import reattach, sources, specs, targets
from rollyard.client.forward import choose_backend
from rollyard.util.errors import RollyardError


@pytest.mark.parametrize(
    ("text", "parsed"),
    [
        ("rly/a.b", ("rollout", "a.b")),
        ("Benchmark/x", ("benchmark", "x")),
        ("benchmarks.rollyard.dev/x", ("benchmark", "x")),
        ("x", ("rollout", "x")),
    ],
)
def test_a_target_may_be_spelled_as_kubectl_does(text, parsed):
    assert targets.parse(text, default="rollout") == parsed


@pytest.mark.parametrize(
    "text", ["pod/x", "rollout/", "rollout/..", "rollout/a/b", "rollout/x?watch=1", "x\n"]
)
def test_anything_else_is_refused_before_it_reaches_a_url(text):
    with pytest.raises(RollyardError, match="write rollout/NAME"):
        targets.parse(text, default="rollout")


def test_specs_differ_only_in_their_immutable_fields():
    spec = {"agents": [{"name": "a"}], "template": {"spec": {"tags": {"step": "1"}}}, "parallelism": 1}
    assert reattach.differences(spec | {"parallelism": 9, "cancel": True, "retryRound": 2}, spec) == []
    other = spec | {"agents": [{"name": "b"}], "template": {"spec": {"tags": {"step": "2"}}}}
    assert reattach.differences(spec, other) == ["spec.agents", "spec.template.spec.tags.step"]


@pytest.mark.parametrize("hint", ["My Tasks_v2", "日本語", "", "a" * 23 + "-b" * 200])
def test_a_generated_name_is_valid_whatever_the_folder_is_called(hint):
    targets.check_name(specs.generated_name(hint))


def test_selection_and_clashing_names(tmp_path):
    for name in ("one/a", "one/b", "one/c", "two/a"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "task.toml").touch()
    chosen = sources.find_folders([tmp_path], Select(include=["one/*"], exclude=["*/b"]))
    assert [folder.name for folder in chosen] == ["one/a", "one/c"]
    with pytest.raises(RollyardError, match="both named 'a'"):
        sources.find_folders([tmp_path / "one", tmp_path / "two"])
    with pytest.raises(RollyardError, match="no task was selected"):
        sources.find_folders([tmp_path], Select(names=["z"]))


def test_the_port_forward_picks_a_ready_pod_and_its_named_port():
    def pod(name, ready, **metadata):
        return {
            "metadata": {"name": name, **metadata},
            "spec": {"containers": [{"ports": [{"name": "s3", "containerPort": 9000}]}]},
            "status": {"conditions": [{"type": "Ready", "status": ready}]},
        }

    service = {"spec": {"ports": [{"port": 80, "targetPort": "s3"}]}}
    unfit = [pod("starting", "False"), pod("leaving", "True", deletionTimestamp="now")]
    assert choose_backend(service, 80, unfit) is None
    assert choose_backend(service, 80, [*unfit, pod("ready", "True")]) == ("ready", 9000)
