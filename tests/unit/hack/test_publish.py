import json
import re

import pytest
import yaml

from hack.dev import publish, releases
from hack.dev.shell import DevError


def test_a_released_chart_names_every_image_by_its_digest():
    pushed = {
        name: f"r.test:5000/x/{name}:1.2@sha256:{'a' * 64}" for name in ("rollyard", "builder", "codex")
    }
    lines = publish.pinned_values(pushed, f"docker.io/store:4@sha256:{'b' * 64}")
    values = yaml.safe_load(publish.pin((releases.CHART / "values.yaml").read_text(), lines))
    assert "{repository}:{tag}".format(**values.pop("image")) == pushed["rollyard"]
    assert values["toolchains"] == {"codex": pushed["codex"]}
    named = re.findall(r'"image": "([^"]+)"', json.dumps(values))
    assert pushed["builder"] in named
    assert [image for image in named if "@sha256:" not in image] == []


@pytest.mark.parametrize("registry", ["", "https://r.test/x", "r.test/Upper", "name-alone"])
def test_a_bad_registry_is_refused_before_anything_is_built(registry, tmp_path):
    with pytest.raises(DevError, match="REGISTRY=HOST/PATH"):
        publish.release(registry, None, tmp_path)
