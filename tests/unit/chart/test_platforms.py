"""The chart on clusters that differ from ours, as far as rendered manifests show."""

import json
import shutil

import pytest

from hack.dev.releases import CHART
from hack.dev.shell import DevError, run
from rollyard.api.settings import Installation, Settings
from rollyard.controller.pods.platforms import full_name

TEAMS = [{"name": "a"}, {"name": "b", "serviceAccountName": "own"}]


def pods(rendered):
    return [
        item["spec"]["template"]
        for kind in ("Deployment", "StatefulSet", "Job")
        for item in rendered.all(kind)
    ]


def test_openshift_assigns_the_charts_user_ids_and_admits_sandboxes(render, default):
    chart = render({"namespaces": TEAMS}, apis=["security.openshift.io/v1"])
    for pod in pods(chart):
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert not any(key in json.dumps(pod) for key in ("runAsUser", "runAsGroup", '"fsGroup"'))
    (constraints,) = chart.all("SecurityContextConstraints")
    assert (constraints["runAsUser"], constraints["seccompProfiles"]) == (
        {"type": "RunAsAny"},
        ["runtime/default"],
    )
    assert not any(
        value for key, value in constraints.items() if key.startswith(("allowHost", "allowPrivileged"))
    )
    accounts = {each["name"]: each["serviceAccountName"] for each in chart.settings["namespaces"]}
    assert accounts == {"a": "rollyard-rollout", "b": "own"}
    assert chart.one("ServiceAccount", "rollyard-rollout", "a")
    for namespace, account in accounts.items():
        assert chart.one("RoleBinding", "rollyard-rollout", namespace)["subjects"][0]["name"] == account
    assert not default.all("SecurityContextConstraints")
    assert {pod["spec"]["securityContext"]["runAsUser"] for pod in pods(default)} == {65532}


def test_autopilots_disk_limit_reaches_the_operator(render, default):
    assert Settings.model_validate(render(apis=["auto.gke.io/v1"]).settings).max_pod_disk == "10Gi"
    assert render({"platform": "autopilot", "maxPodDisk": "56Gi"}).settings["maxPodDisk"] == "56Gi"
    assert "maxPodDisk" not in default.settings


def test_the_charts_pods_have_full_image_names_and_no_mesh_proxy(default):
    assert len(pods(default)) >= 3
    for pod in pods(default):
        assert pod["metadata"]["labels"]["sidecar.istio.io/inject"] == "false"
        assert pod["metadata"]["annotations"]["linkerd.io/inject"] == "disabled"
        for container in (*pod["spec"]["containers"], *pod["spec"].get("initContainers", ())):
            assert full_name(container["image"]) == container["image"]


def test_clients_are_told_of_the_installation(default):
    told = Installation.model_validate_json(
        default.one("ConfigMap", "rollyard-tenant")["data"]["install.json"]
    )
    assert (told.image, told.store_claim) == (default.settings["image"], "rollyard-store")


def test_each_namespace_builds_into_a_repository_of_its_own(render, default):
    own = {"name": "c", "builds": {"repository": "other.test/c", "secretName": "theirs"}}
    chart = render({"namespaces": [*TEAMS, own], "builds": {"repository": "r.test/x", "secretName": "login"}})
    assert [each.builds.dump() for each in Settings.model_validate(chart.settings).namespaces] == [
        {"repository": "r.test/x/a", "secretName": "login"},
        {"repository": "r.test/x/b", "secretName": "login"},
        own["builds"],
    ]
    assert "builds" not in default.settings["namespaces"][0]


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"builds": {"repository": "https://r.test/x"}}, "builds/repository"),
        ({"builds": {"repository": "r.test/x:tag"}}, "builds/repository"),
        (
            {"namespaces": [{"name": name, "builds": {"repository": "r.test/x"}} for name in "ab"]},
            "overwrite each other's images",
        ),
    ],
)
def test_a_bad_repository_is_refused(render, values, complaint):
    with pytest.raises(DevError, match=f"(?s)failed:.*{complaint}"):
        render(values)


NEW = ("v1.35.1-eks-3abbec1", "containerd://2.1.5")


@pytest.mark.parametrize(
    ("nodes", "delivery"),
    [
        ([NEW, ("v1.36.0+k3s1", "containerd://2.10.0-k3s1"), ("v1.35.0", "cri-o://1.35.0")], "ImageVolume"),
        ([("v1.34.3", "containerd://2.2.0"), NEW], "Copy"),
        ([NEW, ("v1.35.0", "containerd://2.0.6")], "Copy"),
        ([NEW, ("v1.35.0", "docker://28.5.1")], "Copy"),
        ([NEW, ("", "")], "Copy"),
        ([], "Copy"),
    ],
)
def test_toolchains_are_mounted_only_if_every_node_has_image_volumes(tmp_path, nodes, delivery):
    """`helm template` looks nothing up, so a chart of one line hands the nodes to that template."""
    (templates := tmp_path / "templates").mkdir()
    shutil.copy(CHART / "Chart.yaml", tmp_path)
    shutil.copy(CHART / "templates/_platform.tpl", templates)
    (templates / "out.yaml").write_text('delivery: {{ include "rollyard.deliveryOn" .Values.nodes }}')
    infos = [{"kubeletVersion": kubelet, "containerRuntimeVersion": runtime} for kubelet, runtime in nodes]
    values = json.dumps({"nodes": [{"status": {"nodeInfo": info}} for info in infos]})
    assert run("helm", "template", tmp_path, "--values", "-", stdin=values).split()[-1] == delivery


def test_toolchains_are_copied_where_the_nodes_cannot_be_seen_unless_the_values_say(render, default):
    assert default.settings["toolchainDelivery"] == "Copy"
    assert render({"toolchainDelivery": "ImageVolume"}).settings["toolchainDelivery"] == "ImageVolume"
