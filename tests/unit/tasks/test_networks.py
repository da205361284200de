"""Which tasks need the egress proxy, and what each phase may reach through it."""

import pytest

from rollyard.tasks.errors import TaskError

LISTED = (
    'network_mode = "allowlist"\nallowed_hosts = ["Ex.org.", "*.a.org", "192.0.2.0/24", "2001:DB8:0::1"]\n'
)
HOSTS = ["ex.org", "*.a.org", "192.0.2.0/24", "2001:db8::1"]


def reach(manifest):
    parts = manifest.environment.egress, manifest.agent.egress, manifest.verifier.egress
    return manifest.environment.network, *(each and each.hosts for each in parts)


@pytest.mark.parametrize(
    ("toml", "expected"),
    [
        ("", (True, None, None, None)),
        ("environment.allow_internet = false", (False, None, None, None)),
        ('environment.network_mode = "allowlist"', (False, None, None, None)),
        (f"[environment]\n{LISTED}", (False, HOSTS, HOSTS, HOSTS)),
        (f"[agent]\n{LISTED}", (False, ["*"], HOSTS, ["*"])),
        ('agent.network_mode = "no-network"', (False, ["*"], [], ["*"])),
        ('environment.allow_internet = false\nverifier.network_mode = "public"', (False, [], [], ["*"])),
        ('verifier.environment.network_mode = "no-network"', (False, ["*"], ["*"], [])),
    ],
)
def test_each_phase_has_its_own_mode_or_the_environments(read, toml, expected):
    assert reach(read(toml=toml).manifest) == expected


def test_an_unknown_mode_gets_the_known_ones(read):
    with pytest.raises(TaskError, match="'ALLOWLIST': write one of public, no-network, allowlist"):
        read(toml='agent.network_mode = "ALLOWLIST"')


def test_steps_may_differ(read):
    toml = '[[steps]]\nname = "a"\n[[steps]]\nname = "b"\nagent.network_mode = "no-network"'
    manifest = read({"steps/a/instruction.md": "A.", "steps/b/instruction.md": "B."}, toml=toml).manifest
    assert [step.agent.egress.hosts for step in manifest.steps] == [["*"], []]
    assert not manifest.environment.network


@pytest.mark.parametrize("entry", ["*", "https://a.org", "a.org:443", "a.org/x", "a.*.org", "", "10.0.0.1/8"])
def test_an_entry_that_is_no_host_is_refused(read, entry):
    with pytest.raises(TaskError, match="allowed_hosts has"):
        read(toml=f'[agent]\nnetwork_mode = "allowlist"\nallowed_hosts = ["{entry}"]')
