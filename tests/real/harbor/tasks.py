"""Tasks that use compose files and variables. IMAGE stands for the task image."""

from tests.cluster.harness import reward_if
from tests.support.feature_tasks import FeatureTask

VARIABLES = {"WORD": "plum", "PORT": "8081"}
COMPOSE = "environment/docker-compose.yaml"

_MAIN = """
x-env: &env {FLAG: no, SIZE: "${MEMORY}", EMPTY: "${UNSET}", MIXED: "${WORD:+a}${UNSET-b}$$c", BOTH: compose}
services:
  main:
    working_dir: /srv
    user: nobody
    env_file: more.env
    environment: {<<: *env, WORD: , UNSET: , DOT: $DOT}
    command: sh -c 'echo started > /tmp/started; sleep infinity'
    healthcheck: {test: test -f /tmp/started, interval: 1s}
    volumes: ["./data:/data:ro"]
"""
_SERVICES = """
services:
  main:
    depends_on: {the_shop: {condition: service_healthy}}
    volumes: ["shared:/shared"]
  stock:
    image: IMAGE
    command: sh -c 'sleep 1; cp /data/price /etc/skel/'
    volumes: ["./data:/data", "shared:/etc/skel"]
  the_shop:
    image: IMAGE
    depends_on: {stock: {condition: service_completed_successfully}}
    working_dir: /srv
    command: python3 -m http.server ${PORT:-80}
    stop_grace_period: 0s
    volumes: ["shared:/srv"]
    networks: {default: {aliases: [shop.test]}}
    healthcheck: {test: [CMD, curl, -sf, "localhost:${PORT}/price"], interval: 1s, retries: 120}
volumes:
  shared:
"""
_BUILT = """
services:
  api:
    build: {context: ./api, target: serving, args: {ANSWER: 4 2}}
    stop_grace_period: 0s
"""
_API = """
FROM IMAGE AS serving
ARG ANSWER=0
RUN echo "$ANSWER" > /app/answer
HEALTHCHECK --interval=1s --retries=120 CMD curl -sf localhost:8000/answer
ENTRYPOINT ["bash", "-c"]
CMD ["sleep 2; python3 -m http.server"]
FROM serving
CMD ["false"]
"""
_COLLECTED = """
artifacts = [{source = "/tmp/dump", service = "db"}]
[verifier]
environment_mode = "separate"
[[verifier.collect]]
command = "cp /in/order /tmp/dump"
service = "db"
"""
_DB = """
services:
  main: {volumes: ["in:/in"]}
  db: {image: IMAGE, command: sleep 600, stop_grace_period: 0s, volumes: ["in:/in"]}
volumes: {in: }
"""
_SETTINGS = """
workdir = "/tmp"
skills_dir = "/etc/skel"
env = {COLOUR = "${COLOUR:-red}"}
healthcheck = {command = "true"}
mcp_servers = [{name = "a", transport = "stdio", command = "cat"}]
[agent]
user = "nobody"
[solution]
env = {S = "${WORD}"}
[verifier]
env = {K = "${WORD}"}
"""
_STEPS = '[[steps]]\nname = "a"\nmin_reward = 0.5\n[[steps]]\nname = "b"\nverifier.env.K = "${WORD}"\n'


def _task(solve, passes_if, files, toml=""):
    return {
        "task.toml": f'[environment]\ndocker_image = "IMAGE"\nmemory_mb = 512\n{toml}',
        "instruction.md": "Do it.\n",
        "solution/solve.sh": f"#!/bin/bash\n{solve}\n",
        "tests/test.sh": f"#!/bin/bash\nset -x\n{reward_if(passes_if)}",
    } | files


_SAID = "nobody /srv started 42 no 512M  ab$c toml plum unset dot file"

ENVIRONMENT_TASKS = {
    "main": FeatureTask(
        _task(
            'echo "$(whoami) $PWD $(cat /tmp/started) $(cat /data/price) $FLAG $SIZE $EMPTY $MIXED $BOTH'
            ' $WORD ${UNSET-unset} $DOT $MORE" > /tmp/said',
            f"[ \"$(cat /tmp/said)\" = '{_SAID}' ] && ! touch /data/new",
            {
                COMPOSE: _MAIN,
                "environment/data/price": "42",
                "environment/.env": "DOT=dot\nWORD=loses\n",
                "environment/more.env": "MORE=file\nFLAG=loses\n",
            },
            'env = {BOTH = "toml"}',
        ),
    ),
    "services": FeatureTask(
        _task(
            "curl -sf the_shop:8081/.bashrc && curl -sf shop.test:8081/price > /shared/order",
            '[ "$(curl -sf the_shop:8081/order)" = 42 ]',
            {COMPOSE: _SERVICES, "environment/data/price": "42"},
        ),
    ),
    "built": FeatureTask(
        _task(
            "curl -sf api:8000/answer > /app/answer",
            '[ "$(cat /app/answer)" = "4 2" ]',
            {
                COMPOSE: _BUILT,
                "task.toml": "",
                "environment/Dockerfile": "FROM IMAGE\n",
                "environment/api/Dockerfile": _API,
            },
        ),
    ),
    "collected": FeatureTask(
        _task(
            "echo tea > /in/order",
            "grep -q tea /tmp/dump",
            {
                COMPOSE: _DB,
                "task.toml": f'{_COLLECTED}[environment]\ndocker_image = "IMAGE"\n',
                "tests/Dockerfile": "FROM IMAGE\nCOPY --chmod=755 test.sh /tests/\n",
            },
        ),
    ),
    "settings": FeatureTask(
        _task(
            'echo "$(whoami) $S $COLOUR ${K-none}" > said',
            '[ "$(cat /tmp/said) $K ${S-none}" = "nobody plum red none plum none" ]',
            {"environment/Dockerfile": "FROM IMAGE\n"},
            _SETTINGS,
        ),
    ),
    "steps": FeatureTask(
        {
            "task.toml": f'[environment]\ndocker_image = "IMAGE"\n{_STEPS}',
            "environment/Dockerfile": "FROM IMAGE\n",
            "steps/a/instruction.md": "First.\n",
            "steps/a/solution/solve.sh": "#!/bin/bash\necho plum > /app/a\n",
            "steps/a/tests/test.sh": "#!/bin/bash\n" + reward_if("test -f /app/a"),
            "steps/b/instruction.md": "Second.\n",
            "steps/b/solution/solve.sh": "#!/bin/bash\ntrue\n",
            "steps/b/tests/test.sh": "grep -x $K /app/a && echo 0.5 > /logs/verifier/reward.txt\n",
        },
        oracle=0.75,
    ),
}
