"""Compose services, mounts and a Secret's variable, in real pods."""

import io
import json
import tarfile
from types import SimpleNamespace

import pytest
import yaml

from tests.cluster.harness import reward_if, unique

KEY = "sk-Zq81xkT0pLw93hd"
HOOKS = """
artifacts = [{source = "/tmp/dump", service = "the_shop"}]
[verifier]
environment_mode = "separate"
env = {K = "${KEY}"}
[[verifier.collect]]
command = "cp /srv/order /tmp/dump"
service = "the_shop"
"""


@pytest.fixture(scope="module")
def runs(cluster):
    secret = unique("key")
    cluster.apply({"kind": "Secret", "metadata": {"name": secret}, "stringData": {"key": KEY}})

    def run(name, services, agent="true", test="true", files=None, **spec):
        services = {
            key: each if key == "main" else {"image": cluster.task_image} | each
            for key, each in services.items()
        }
        text = yaml.safe_dump({"services": services, "volumes": {"shared": None}})
        files = {"environment/docker-compose.yaml": text} | (files or {})
        return cluster.run(agent, reward_if(test), name=name, files=files, **spec)

    def shell(script):
        return ["bash", "-c", f"trap 'exit 0' TERM; {script} & wait $$!"]

    whole = {
        "main": {"volumes": ["shared:/shared"], "depends_on": {"the_shop": {"condition": "service_healthy"}}},
        "stock": {
            "command": ["sh", "-c", "cp /data/price /etc/skel/ && printf %s $$K | wc -c > /etc/skel/length"],
            "environment": {"K": "${KEY}"},
            "volumes": ["./data:/data:ro", "shared:/etc/skel"],
        },
        "the_shop": {
            "depends_on": {"stock": {"condition": "service_completed_successfully"}},
            "command": shell("python3 -m http.server 80"),
            "working_dir": "/srv",
            "volumes": ["shared:/srv"],
            "healthcheck": {"test": "curl -sf localhost/price", "interval": "60s"},
        },
    }
    shop = "curl -sf the_shop/.bashrc && echo $(curl -s the_shop/price the_shop/length) > /shared/order; env"
    yield SimpleNamespace(
        whole=run(
            "whole",
            whole,
            shop,
            f'echo $K; [ "$(cat /tmp/dump) ${{#K}}" = "42 {len(KEY)} {len(KEY)}" ]',
            {"environment/data/price": "42\n", "task.toml": HOOKS},
            variables=[{"name": "KEY", "secretKeyRef": {"name": secret, "key": "key"}}],
        ),
        sick=run(
            "sick",
            {
                "db": {
                    "command": shell("echo out of disk; sleep 600"),
                    "healthcheck": {"test": "false", "interval": "1s"},
                }
            },
        ),
        dies=run(
            "dies",
            {
                "main": {"volumes": ["../..:/up"]},
                "db": {
                    "command": shell(
                        "echo >> /up/starts; (until rm /up/go 2>&-; do sleep .2; done; echo boom; exit 3)"
                    ),
                    "volumes": ["../..:/up"],
                },
            },
            "touch /up/go; until [ $(wc -l < /up/starts) = 2 ]; do sleep .2; done",
            "false",
        ),
    )
    cluster.delete("Secret", secret)


def test_services_start_in_order_share_their_volumes_and_are_collected_from(runs):
    assert runs.whole.wait("Completed")["reward"] == 1, runs.whole.describe()
    with tarfile.open(fileobj=io.BytesIO(runs.whole.file("outputs.tar.gz"))) as outputs:
        assert outputs.extractfile("artifacts/tmp/dump").read().startswith(b"42 ")


def test_a_secret_is_in_no_spec_and_no_log(runs):
    runs.whole.wait()
    assert runs.whole.text("grader.log") == "[redacted]\n"
    assert "[redacted]" not in runs.whole.text("agent.log")
    assert KEY not in json.dumps([runs.whole.pods(), runs.whole.result(), runs.whole.json("report.json")])


def test_a_service_that_is_never_healthy_is_named_with_its_log(runs):
    message = runs.sick.wait("SetupFailed")["message"]
    assert message == "the service db never passed its health check; its log ends: out of disk"


def test_a_service_that_dies_under_the_agent_is_not_its_0(runs):
    status = runs.dies.wait("Completed")
    assert (status.get("score"), status["doubt"]["reason"]) == (None, "ServiceFailed")
    assert status["doubt"]["message"].endswith("db exited with code 3; its log ends: boom")
