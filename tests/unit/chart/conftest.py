import json

import pytest
import yaml

from hack.dev.releases import CHART
from hack.dev.shell import run


class Rendered(list):
    def all(self, kind):
        return [item for item in self if item["kind"] == kind]

    def one(self, kind, name, namespace="home"):
        (found,) = [
            item
            for item in self.all(kind)
            if (item["metadata"]["name"], item["metadata"].get("namespace")) == (name, namespace)
        ]
        return found

    @property
    def settings(self):
        return json.loads(self.one("ConfigMap", "rollyard-operator")["data"]["settings.json"])


@pytest.fixture(scope="session")
def render():
    """`helm template` for the release `rollyard` in the namespace `home`."""

    def render(values=None, kubernetes="1.34.0", apis=()):
        options = ["--namespace", "home", "--kube-version", kubernetes, "--values", "-"]
        options += [f"--api-versions={api}" for api in apis]
        given = json.dumps({"crds": {"install": False}, **(values or {})})
        text = run("helm", "template", "rollyard", CHART, *options, stdin=given)
        return Rendered(filter(None, yaml.load_all(text, yaml.CSafeLoader)))

    return render


@pytest.fixture(scope="session")
def default(render):
    return render({"crds": {"install": True}})
