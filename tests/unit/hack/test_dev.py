from unittest.mock import Mock

import pytest

from hack.dev import demo, generate, images, lifecycle, nodes, releases
from hack.dev.shell import ROOT, DevError


def test_the_derived_files_are_current():
    stale = [
        str(path.relative_to(ROOT))
        for path, text in generate.derived_files().items()
        if path.read_text() != text
    ]
    assert not stale, "run `make generate`"


def test_an_images_tag_follows_its_content_and_not_its_place(tmp_path):
    def tag(name, text):
        (tmp_path / name).write_text(text)
        return images.reference("task", {"file": tmp_path / name})

    assert tag("a", "one") == tag("b", "one") != tag("b", "two")


def test_an_unknown_image_is_refused_with_the_known_ones():
    with pytest.raises(DevError, match=r"choose from .*busybox"):
        images.reference("busybocks")


def test_when_no_cluster_can_start_the_message_says_what_each_kind_lacks(monkeypatch):
    monkeypatch.delenv("ROLLYARD_CLUSTER", raising=False)
    monkeypatch.setattr(nodes, "succeeds", lambda name, *_: name == "apt-get")
    monkeypatch.setattr(nodes.os, "geteuid", lambda: 1000)
    with pytest.raises(DevError, match=r"(?s)Docker engine.*native cluster needs .*root, .*make namespaces"):
        nodes.choose.__wrapped__()


@pytest.mark.parametrize(("removed", "left"), [("mine", "rollyard"), ("other", "mine")])
def test_the_environment_never_points_at_a_removed_release(monkeypatch, tmp_path, removed, left):
    env = tmp_path / "env"
    monkeypatch.setattr(releases, "ENV_FILE", env)
    monkeypatch.setattr(releases, "write_env", lambda name: env.write_text(f"ROLLYARD_DEV_NAMESPACE={name}"))
    monkeypatch.setattr(releases, "uninstall", Mock())
    monkeypatch.setattr(lifecycle, "Api", Mock())
    releases.write_env("mine")
    lifecycle.undeploy(removed)
    assert releases.current_namespace() == left


def test_the_demo_keeps_a_models_key_out_of_its_manifest():
    assert demo.real_model({"MODEL_URL": ""}) is None
    model = demo.real_model(
        {"MODEL_URL": "https://models.example/v1", "MODEL_NAME": "m", "MODEL_KEY": "sk-1"}
    )
    assert (model["name"], model["apiKeySecretRef"]["name"]) == ("m", "demo-model")
    assert "sk-1" not in str(model)


@pytest.mark.parametrize("options", [{"MODEL_KEY": "k"}, {"MODEL_URL": "host:8000", "MODEL_NAME": "m"}])
def test_the_demo_refuses_half_a_model_before_it_starts_anything(options):
    with pytest.raises(DevError, match="MODEL_URL"):
        demo.real_model(options)


@pytest.mark.parametrize(
    ("url", "address", "cidr", "port"),
    [
        ("http://gpu:8000/v1", "192.168.1.5", "192.168.1.5/32", 8000),
        ("https://gpu/v1", "fd00::5", "fd00::5/128", 443),
    ],
)
def test_the_demo_opens_the_way_to_its_model_alone(url, address, cidr, port):
    assert demo.model_policy(url, [address])["spec"]["egress"] == [
        {"to": [{"ipBlock": {"cidr": cidr}}], "ports": [{"port": port, "protocol": "TCP"}]}
    ]
