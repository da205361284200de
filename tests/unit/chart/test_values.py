import base64
import json
import re

import pytest
import yaml

from hack.dev.shell import ROOT, DevError
from rollyard.api.settings import Settings, Tenant
from rollyard.controller.runtime.metrics import Metrics

OWN_STORE = {"bundled": {"enabled": False}}


def secret(rendered, name, namespace="home"):
    data = rendered.one("Secret", name, namespace)["data"]
    return {key: base64.b64decode(value).decode() for key, value in data.items()}


def test_the_defaults_are_settings_that_the_operator_accepts(default):
    (tenant,) = Settings.model_validate(default.settings).namespaces
    assert (tenant.name, tenant.store.url) == ("home", "s3://rollyard")
    assert tenant.dataset_prefixes == ["s3://rollyard/datasets"]
    published = default.one("ConfigMap", "rollyard-tenant")["data"]["tenant.json"]
    assert Tenant.model_validate_json(published) == tenant


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"replicas": 2}, "replicas"),
        ({"nodeLostAfter": "five minutes"}, "nodeLostAfter"),
        ({"defaults": {"retries": 99}}, "retries"),
        ({"defaults": {"resources": {"limits": {"memory": "4 gigs"}}}}, "memory"),
        ({"toolchains": {"open-code": "image"}}, "open-code"),
        ({"namespaces": [{"name": "Team_A"}]}, "namespaces/0/name"),
        ({"namespaces": [{"name": "a"}, {"name": "a"}]}, "lists a twice"),
        ({"store": {"bundled": {"seed": "short"}}}, "seed"),
        ({"store": {"options": {"secret_access_key": "x"}}}, "secret_access_key"),
        ({"store": {"url": "s3://mine"}}, "also set store.bundled.enabled=false"),
        ({"store": OWN_STORE}, "set store.url"),
        ({"store": OWN_STORE | {"url": "https://mine"}}, "store/url"),
        ({"store": OWN_STORE | {"url": "s3://mine"}, "namespaces": [{"name": "a"}]}, "a has no store"),
        ({"namespaces": [{"name": "a", "store": {"url": "gs://a"}}]}, "not in the bundled store"),
        (
            {"namespaces": [{"name": "b"}, {"name": "a", "store": {"url": "s3://rollyard-b/a/"}}]},
            "could read each other's results",
        ),
        ({"namespaces": [{"name": "a"}, {"name": "home"}]}, "the release's own, home, beside others"),
    ],
)
def test_bad_values_are_refused_by_name(render, values, complaint):
    with pytest.raises(DevError, match=f"(?s)failed:.*{complaint}"):
        render(values)


def test_the_releases_own_namespace_may_be_listed_alone(render, default):
    assert render({"namespaces": [{"name": "home"}]}).settings == default.settings


def test_only_an_explicit_value_waives_the_network_check(render, default):
    assert default.settings["networkPolicy"] == {"enabled": True, "allowUnenforced": False}
    off = render({"networkPolicy": {"enabled": False}}).settings["networkPolicy"]
    assert off == {"enabled": False, "allowUnenforced": False}
    waived = Settings.model_validate(render({"networkPolicy": {"allowUnenforced": True}}).settings)
    assert waived.network_policy.allow_unenforced


@pytest.mark.parametrize("url", ["s3://bucket/evals", "gs://bucket", "az://container/evals"])
def test_a_store_of_ones_own_replaces_the_bundled_one(render, url):
    rendered = render({"store": OWN_STORE | {"url": url, "secretName": "keys", "options": {"region": "r"}}})
    store = Settings.model_validate(rendered.settings).namespaces[0].store
    assert store.dump() == {"url": url, "secretName": "keys", "options": {"region": "r"}}
    pod = rendered.one("Deployment", "rollyard-operator")["spec"]["template"]["spec"]
    assert pod["containers"][0]["envFrom"] == [{"secretRef": {"name": "keys"}}]
    assert not rendered.all("StatefulSet") + rendered.all("Secret") + rendered.all("PersistentVolumeClaim")


def test_a_seed_makes_every_render_the_same_and_each_namespace_gets_its_own_keys(render):
    values = {
        "store": {"bundled": {"seed": "0123456789abcdef"}},
        "namespaces": [{"name": "a"}, {"name": "123"}],
    }
    rendered = render(values)
    assert rendered == render(values)
    keys = [secret(rendered, "rollyard-store", name) for name in ("a", "123")]
    keys.append(secret(rendered, "rollyard-store-operator"))
    assert len({value for pair in keys for value in pair.values()}) == 6


def test_without_a_seed_each_install_has_keys_of_its_own(render, default):
    assert secret(render(), "rollyard-store") != secret(default, "rollyard-store")


def test_the_secrets_can_be_left_to_the_user(render):
    rendered = render({"store": {"bundled": {"createSecrets": False}}})
    assert not rendered.all("Secret")
    assert rendered == render({"store": {"bundled": {"createSecrets": False}}})


def test_the_egress_proxy_runs_only_with_a_password_that_renders_agree_on(render, default):
    own = {"store": OWN_STORE | {"url": "s3://bucket"}}
    assert ("egressProxy" in default.settings, "egressProxy" in render(own).settings) == (True, False)
    given = render(own | {"egressProxy": {"password": "a" * 16}})
    assert Settings.model_validate(given.settings).egress_proxy.secret_name == "rollyard-egress"
    assert secret(given, "rollyard-egress") == {"password": "a" * 16}


def test_a_change_of_settings_restarts_the_operator_and_not_the_store(render, default):
    changed = render({"keepFinished": 1_000_000})
    assert Settings.model_validate(changed.settings).keep_finished == 1_000_000
    for kind, name, restarts in [("Deployment", "operator", True), ("StatefulSet", "store", False)]:
        before, after = (
            chart.one(kind, f"rollyard-{name}")["spec"]["template"] for chart in (default, changed)
        )
        assert (before != after) == restarts


def test_an_uninstall_keeps_the_crds_the_volume_and_its_keys(default):
    kept = {
        item["metadata"]["name"]
        for item in default
        if item["metadata"].get("annotations", {}).get("helm.sh/resource-policy") == "keep"
    }
    crds = {f"{plural}.rollyard.dev" for plural in ("agentspecs", "benchmarks", "rollouts")}
    assert kept == crds | {"rollyard-store", "rollyard-store-server"}
    for crd in default.all("CustomResourceDefinition"):
        file = ROOT / "crds" / f"{crd['spec']['names']['plural']}.yaml"
        assert crd["spec"] == yaml.load(file.read_text(), yaml.CSafeLoader)["spec"]


def test_only_several_replicas_get_a_disruption_budget(render, default):
    assert not default.all("PodDisruptionBudget")
    assert render({"operator": {"replicas": 2}}).all("PodDisruptionBudget")[0]["spec"]["maxUnavailable"] == 1


def test_every_counter_starts_at_0_so_that_a_rate_sees_its_first_count():
    counters = [metric for metric in Metrics(["home"]).registry.collect() if metric.type == "counter"]
    assert [metric.name for metric in counters if not metric.samples] == []


def test_the_alerts_and_the_dashboard_use_only_metrics_that_the_operator_has(render):
    rendered = render(
        {"monitoring": {part: {"enabled": True} for part in ("serviceMonitor", "alerts", "dashboard")}}
    )
    rules = rendered.one("PrometheusRule", "rollyard-alerts")["spec"]["groups"][0]["rules"]
    panels = json.loads(rendered.one("ConfigMap", "rollyard-dashboard")["data"]["rollyard-home.json"])[
        "panels"
    ]
    queries = " ".join([rule["expr"] for rule in rules] + [panel["targets"][0]["expr"] for panel in panels])
    (endpoint,) = rendered.one("ServiceMonitor", "rollyard-operator")["spec"]["endpoints"]
    used = re.findall(r'(rollyard_\w+)(?:\{job="([^"]*)")?', queries)
    suffixes = {"counter": "_total", "histogram": "_bucket", "gauge": ""}
    offered = {metric.name + suffixes[metric.type] for metric in Metrics(["home"]).registry.collect()}
    assert {name for name, _ in used} == {name for name in offered if name.startswith("rollyard_")}
    assert {job for _, job in used} == {endpoint["relabelings"][0]["replacement"]}
