"""Prometheus scrapes the operator, and evaluates the chart's alerts and dashboard as they are rendered.

The Prometheus Operator is not run: this file turns the ServiceMonitor into a scrape job, as it would.
"""

import json
import re
from types import SimpleNamespace

import pytest
import yaml

from hack.dev import nodes, releases, tools
from hack.dev.api import until
from hack.dev.shell import run, succeeds
from tests.real.parts import serving
from tests.support.host import free_port
from tests.support.scripts import Script

pytestmark = pytest.mark.timeout(1200)

MONITORING = {"monitoring": {part: {"enabled": True} for part in ("serviceMonitor", "alerts", "dashboard")}}


def rendered(namespace):
    command = ["template", releases.RELEASE, releases.CHART, "--namespace", namespace, "--values", "-"]
    text = run("helm", *command, "--show-only", "templates/monitoring.yaml", stdin=json.dumps(MONITORING))
    return {manifest["kind"]: manifest for manifest in yaml.safe_load_all(text)}


def scrape_job(release, monitor):
    (endpoint,) = monitor["spec"]["endpoints"]
    wanted = {
        f"__meta_kubernetes_service_label_{re.sub(r'[^a-zA-Z0-9]', '_', key)}": value
        for key, value in monitor["spec"]["selector"]["matchLabels"].items()
    } | {"__meta_kubernetes_endpoint_port_name": endpoint["port"]}
    relabelings = [
        {"action": "keep", "source_labels": [key], "regex": value} for key, value in wanted.items()
    ]
    relabelings.append({"source_labels": ["__meta_kubernetes_namespace"], "target_label": "namespace"})
    relabelings += [
        {"action": each["action"], "target_label": each["targetLabel"], "replacement": each["replacement"]}
        for each in endpoint["relabelings"]
    ]
    discovery = {"role": "endpoints", "kubeconfig_file": str(release.kubeconfig)}
    return {
        "job_name": "service-monitor",
        "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [discovery | {"namespaces": {"names": [release.namespace]}}],
        "relabel_configs": relabelings,
    }


class Prometheus:
    """Its HTTP API, which listens on the node's network."""

    def __init__(self):
        self.address = f"127.0.0.1:{free_port('127.0.0.1')}"

    def _curl(self, path, *options):
        url = f"http://{self.address}{path}"
        return nodes.Native().beside_pods(
            "curl", "--silent", "--noproxy", "*", "--fail-with-body", url, *options
        )

    def ready(self):
        return succeeds(*self._curl("/-/ready"))

    def query(self, expression):
        answer = run(*self._curl("/api/v1/query", "--data-urlencode", f"query={expression}"))
        return json.loads(answer)["data"]["result"]

    def values(self, expression):
        return [float(series["value"][1]) for series in self.query(expression)]

    def rules(self):
        groups = json.loads(run(*self._curl("/api/v1/rules")))["data"]["groups"]
        return {rule["name"]: rule for group in groups for rule in group["rules"]}


@pytest.fixture(scope="module")
def watched(cluster, private_release, tmp_path_factory, tested):
    """A release in which one rollout has scored, and six have failed because the model was down."""
    tools.debian("curl")
    program = tools.debian_unpacked("forky", "prometheus") / "usr/bin/prometheus"
    tested("Prometheus", run(program, "--version"))
    release, folder = private_release(name="watched"), tmp_path_factory.mktemp("prometheus")
    manifests, prometheus = rendered(release.namespace), Prometheus()
    config = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "2s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [scrape_job(release, manifests["ServiceMonitor"])],
    }
    (folder / "rules.yaml").write_text(yaml.safe_dump(manifests["PrometheusRule"]["spec"]))
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    options = [f"--config.file={folder}/config.yaml", f"--storage.tsdb.path={folder}/data"]
    command = nodes.Native().beside_pods(program, *options, f"--web.listen-address={prometheus.address}")
    with serving(command, prometheus.ready, folder / "log"):
        until(lambda: prometheus.values("rollyard_leader") == [1], "the first scrape")
        up = Script(cluster, steps=[{"text": "Hello."}]).agent("ask hello")
        down = Script(cluster, steps=[{"fault": {"status": 503}}]).agent("ask hello", retryFor="1s")
        failing = [release.run(down, retries=retries) for retries in (1, 0, 0, 0, 0, 0)]
        release.run(up).wait("Completed")
        for rollout in failing:
            rollout.wait("ModelUnavailable")
        until(lambda: prometheus.values("sum(rollyard_rollouts_total)") == [7], "a scrape of all seven")
        (dashboard,) = manifests["ConfigMap"]["data"].values()
        yield SimpleNamespace(release=release, prometheus=prometheus, dashboard=json.loads(dashboard))


def test_every_rule_evaluates_and_names_only_metrics_that_the_operator_has(watched):
    for name, rule in watched.prometheus.rules().items():
        assert rule["health"] == "ok", name
        for metric in re.findall(r"rollyard_\w+", rule["query"]):
            assert watched.prometheus.query(metric), f"{name} needs {metric}"


def test_a_model_that_is_down_raises_that_alert_and_no_other(watched):
    def raised():
        return {name: rule["alerts"] for name, rule in watched.prometheus.rules().items() if rule["alerts"]}

    until(lambda: list(raised()) == ["RollyardRolloutsAreUnscored"], "the alert", 60, lambda: str(raised()))
    (alert,) = raised()["RollyardRolloutsAreUnscored"]
    assert (alert["labels"]["namespace"], alert["labels"]["cause"]) == (watched.release.namespace, "model")


def test_every_panel_of_the_dashboard_has_data(watched):
    empty = []
    for panel in watched.dashboard["panels"]:
        for target in panel["targets"]:
            query = target["expr"].replace("$namespace", watched.release.namespace)
            if not watched.prometheus.query(query.replace("$__rate_interval", "15m")):
                empty.append(panel["title"])
    assert empty == []


def test_the_first_tokens_of_a_new_operator_count_in_a_rate(watched):
    assert sum(watched.prometheus.values("increase(rollyard_tokens_total[15m])")) > 0


def test_without_an_operator_the_alert_fires_and_with_one_it_clears(watched):
    """It takes the rule's own five minutes."""

    def becomes(state, seconds):
        def reached():
            return watched.prometheus.rules()["RollyardHasNoLeader"]["state"] == state

        until(reached, f"the alert to be {state}", seconds)

    becomes("inactive", 30)
    watched.release.patch("Deployment", "rollyard-operator/scale", {"spec": {"replicas": 0}})
    becomes("firing", 480)
    watched.release.patch("Deployment", "rollyard-operator/scale", {"spec": {"replicas": 1}})
    becomes("inactive", 180)
