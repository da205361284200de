"""What a task can take for granted under Docker, where only a real container shows it."""

import pytest

from tests.cluster.harness import image, reward_if

AS_NOBODY = '[agent]\nuser = "nobody"\n[environment]\ndocker_image = "IMAGE"\n'
NETWORK = """
import socket, subprocess, time
ping = socket.socket(socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP)
ping.sendto(bytes([8] + [0] * 7), ("127.0.0.1", 0))
ping.recv(99)
subprocess.run("echo 0 > /app/question", shell=True)
subprocess.Popen(["python3", "-m", "http.server", "80"], stderr=subprocess.DEVNULL)
while subprocess.call(["curl", "-so", "/dev/null", "localhost"]):
    time.sleep(0.1)
"""
# Marks a program as a package's script marks ping, with cap_net_raw=ep.
INSTALLS_PING = """
cp /bin/true /usr/bin/ping
python3 -c 'import os, struct
os.setxattr("/usr/bin/ping", "security.capability", struct.pack("<5I", 0x2000001, 1 << 13, 0, 0, 0))'
until ping; do sleep 0.1; done
usermod -aG staff daemon
"""
MOVES = "rm /etc/issue.net; mkdir /srv/v1; echo hello > /srv/v1/page; ln -s v1 /srv/live"
HEALTHY = """FROM debian
ENTRYPOINT ["sh", "-c", "(sleep 1; touch /tmp/up) & exec \\"$@\\"", "start"]
HEALTHCHECK --interval=1m CMD test -f /tmp/up
"""


@pytest.fixture(scope="module")
def runs(cluster):
    return {
        "unprivileged": cluster.run(
            {"command": ["python3", "-c", NETWORK]},
            reward_if("curl -sf localhost/question | grep -q asked"),
            files={
                "task.toml": AS_NOBODY.replace("IMAGE", cluster.task_image),
                "environment/question": "asked",
            },
            name="unprivileged",
        ),
        "root": cluster.run(
            f"ls /tmp/up || exit; {INSTALLS_PING}",
            reward_if("id -nG | grep -qw staff && ! pgrep -f 'python|rollyard'"),
            files={"task.toml": '[verifier]\nuser = "daemon"\n', "environment/Dockerfile": HEALTHY},
            timeouts={"agent": "2m"},
            name="root",
        ),
        "prebuilt": cluster.run(
            "id -nG > /srv/work/agent",
            reward_if('[ "$(cat up agent | xargs)" = "hello from agent agent staff" ] && [ $(id -u) = 0 ]'),
            image=image("prebuilt"),
            files={"task.toml": 'verifier.user = "root"\nenvironment.env.GREETING = "hello"'},
            name="prebuilt",
        ),
        "carried": cluster.run(
            MOVES,
            reward_if("grep -q hello /srv/live/page && [ ! -e /etc/issue.net ]"),
            files={"task.toml": 'artifacts = ["/srv/live", "/etc/issue.net"]'},
            grading={"isolation": "Separate"},
            name="carried",
        ),
    }


@pytest.mark.parametrize("name", ["unprivileged", "root", "prebuilt", "carried"])
def test_it_scores_as_under_docker(runs, name):
    assert runs[name].wait("Completed")["reward"] == 1, runs[name].describe()
