"""One release that serves several namespaces from the bundled store."""

import obstore.exceptions
import pytest
import yaml

from tests.cluster.harness import REWARD_ONE

SHARED = "s3://library/datasets"


@pytest.fixture(scope="module")
def teams(new_namespace, private_release):
    """`own` has a bucket and reads the library, which `left` fills. `left` and `right` share a bucket."""
    own, left, right = map(new_namespace, ("own", "left", "right"))
    own.apply({"kind": "ServiceAccount", "metadata": {"name": "researcher"}})
    user = {"kind": "ServiceAccount", "name": "researcher", "namespace": own.namespace}
    private_release(
        {
            "namespaces": [
                {
                    "name": own.namespace,
                    "store": {"url": "s3://own"},
                    "datasetPrefixes": ["s3://own/datasets", SHARED],
                    "users": [user],
                },
                {"name": left.namespace, "store": {"url": "s3://teams/team"}, "datasetPrefixes": [SHARED]},
                {"name": right.namespace, "store": {"url": "s3://teams/team-2"}},
            ]
        },
        name="tenancy",
    )
    return {"own": own, "left": left, "right": right}


@pytest.fixture(scope="module")
def runs(teams, tmp_path_factory):
    task = tmp_path_factory.mktemp("tasks") / "hello"
    (task / "tests").mkdir(parents=True)
    (task / "tests/test.sh").write_text(REWARD_ONE)
    (task / "instruction.md").write_text("Do nothing.")
    (task / "task.toml").write_text(f'[environment]\ndocker_image = "{teams["left"].task_image}"\n')
    teams["left"].cli("tasks", "push", task.parent, "--to", f"{SHARED}/hello", "--overwrite")
    shared = {"dataset": {"uri": f"{SHARED}/hello", "name": "hello"}}
    return {
        "own": teams["own"].run(task=shared),
        "left": teams["left"].run(task=shared),
        "right": teams["right"].run(),
        "trespasser": teams["right"].run(task=shared),
    }


@pytest.mark.parametrize("team", ["own", "left", "right"])
def test_each_namespace_runs_rollouts_into_its_own_prefix(teams, runs, team):
    artifacts = runs[team].wait("Completed")["artifacts"]
    assert artifacts.startswith(teams[team].tenant["store"]["url"] + "/")
    assert f"{artifacts}/result.json" in teams[team].store.list(artifacts)
    assert runs[team].result()["reward"] == 1


def test_a_rollout_cannot_name_a_dataset_outside_its_namespaces_prefixes(runs):
    assert SHARED in runs["trespasser"].wait("SetupFailed")["message"]


def assert_refused(action, *arguments):
    with pytest.raises(obstore.exceptions.BaseError, match=r"AccessDenied|403"):
        action(*arguments)


@pytest.mark.parametrize(
    ("reader", "owner"), [("own", "left"), ("left", "own"), ("left", "right"), ("right", "left")]
)
def test_a_namespaces_keys_cannot_read_list_or_change_anothers_results(teams, runs, reader, owner):
    artifacts, store = runs[owner].wait("Completed")["artifacts"], teams[reader].store
    assert_refused(store.get, f"{artifacts}/result.json")
    assert_refused(store.list, artifacts)
    assert_refused(store.list, "/".join(artifacts.split("/")[:3]))
    assert_refused(store.put, f"{artifacts}/result.json", b"{}")
    assert_refused(store.delete, f"{artifacts}/result.json")
    assert runs[owner].result()["reward"] == 1


def test_a_shared_dataset_is_read_only_for_its_readers_and_closed_to_the_rest(teams, runs):
    uri = teams["own"].store.list(f"{SHARED}/hello")[0]
    assert teams["own"].store.get(uri)
    assert_refused(teams["own"].store.put, uri, b"")
    assert_refused(teams["right"].store.get, uri)


def test_the_user_role_is_enough_for_the_cli_and_only_in_its_namespace(teams, runs, tmp_path):
    own = teams["own"]
    token = own.request("POST", own.path("ServiceAccount", "researcher", "token"), json={}).json()["status"][
        "token"
    ]
    config = yaml.safe_load(own.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": token}
    (tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    as_user = {"KUBECONFIG": str(tmp_path / "kubeconfig")}

    runs["own"].wait("Completed")
    shown = own.cli("cat", f"rollout/{runs['own'].name}", "result.json", env=as_user)
    assert yaml.safe_load(shown.stdout)["reward"] == 1
    other = ["cat", f"rollout/{runs['left'].name}", "result.json", "-n", teams["left"].namespace]
    refused = own.cli(*other, env=as_user, check=False)
    assert refused.returncode
    assert "forbidden" in refused.stderr.lower()
