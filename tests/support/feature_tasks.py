"""Tasks that each lean on one thing that Harbor on Docker does. IMAGE stands for a Debian image."""

from typing import NamedTuple

from tests.support.forgeries import passes_if


class FeatureTask(NamedTuple):
    files: dict
    oracle: float = 1
    nop: float = 0


def _task(solve, condition, toml="", **more):
    return {
        "task.toml": f'{toml}\n[environment]\ndocker_image = "IMAGE"\nworkdir = "/app"\n',
        "instruction.md": "Do what the tests ask for.\n",
        "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
        "tests/test.sh": passes_if(condition),
    } | more


def _steps(top="", gate=""):
    """The oracle gets 1, 0.5 and 0."""
    files = {"task.toml": top, "tests/reward.sh": "give() { echo $1 > /logs/verifier/reward.txt; }\n"}
    for name, most in {"one": 1, "two": 0.5, "three": 0}.items():
        files["task.toml"] += f'\n[[steps]]\nname = "{name}"\nverifier.env.MOST = "{most}"\n{gate}'
        files |= {
            f"steps/{name}/instruction.md": "Move given to done.\n",
            f"steps/{name}/workdir/setup.sh": f"echo {name} > given\n",
            f"steps/{name}/solution/solve.sh": "#!/bin/bash\n[ -e /tests/test.sh ] || mv given done\n",
            f"steps/{name}/tests/test.sh": "#!/bin/bash\n. /tests/reward.sh\n"
            f"if grep -q {name} done; then give $MOST; else give 0; fi\n",
        }
    files["task.toml"] += '\n[environment]\ndocker_image = "IMAGE"\nworkdir = "/app"\n'
    return files


FEATURE_TASKS = {
    "steps-mean": FeatureTask(_steps(), oracle=0.5),
    "steps-final": FeatureTask(_steps('multi_step_reward_strategy = "final"', "min_reward = 1"), oracle=0.5),
    "steps-gated": FeatureTask(_steps(gate="min_reward = 1"), oracle=0.75),
    "empty-stdin": FeatureTask(_task('read -r word; echo "${word:-hello}" > out', "grep -qx hello out")),
    "fresh-files": FeatureTask(
        _task("cp -u /solution/issue /etc/issue", "grep -q hello /etc/issue", **{"solution/issue": "hello"})
    ),
    "new-group": FeatureTask(
        _task("usermod -aG staff daemon", "id -nG | grep -qw staff", '[verifier]\nuser = "daemon"')
    ),
    "own-output": FeatureTask(
        _task("echo passed > out", "cat out >&2 && grep -qx passed /logs/verifier/test-stdout.txt")
    ),
    "linked-artifact": FeatureTask(
        _task(
            "mkdir /srv/v1; echo hello > /srv/v1/page; ln -s /srv/v1 /srv/live",
            "grep -q hello /srv/live/page",
            'artifacts = ["/srv/live"]\n[verifier]\nenvironment_mode = "separate"',
        )
    ),
}
