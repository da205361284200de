"""Feeds a task's Dockerfile, ignore files, compose file and .env to the readers, under atheris.

    pip install atheris
    python -m tests.fuzz.task_files CORPUS -max_total_time=600 -timeout=10

It fills an empty CORPUS folder with a seed for each kind of file. Only TaskError may come out of a reader.
"""

import contextlib
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(
    include=["rollyard.tasks", "rollyard.curate", "rollyard.formats.variables", "dockerfile_parse"]
):
    from rollyard.curate.patch.rewrite import rewrite
    from rollyard.tasks import tree as trees
    from rollyard.tasks.errors import TaskError
    from rollyard.tasks.task import assemble

DOCKERFILE = b"""# escape=\\
ARG V=1
FROM debian:${V:-2} AS first
ARG W
ENV A='x y' B=$V
WORKDIR /app/$B
RUN --mount=type=cache,target=/c <<-E cat \\
  more
text
E
COPY --chown=1:1 --chmod=644 ["a.log", "d/*", "./"]
ADD d /d/
USER agent
EXPOSE 80/tcp
SHELL ["bash", "-c"]
HEALTHCHECK --interval=1s --retries=2 CMD ["true"]
ENTRYPOINT start
"""
IGNORE = b"# note\n*.log\n!d/[a-c]?.log\n**/e/\n/d/**\n\\#x\n"
COMPOSE = b"""x-a: &a {image: "i:${T:-1}", restart: always}
services:
  main: {depends_on: {s: {condition: service_healthy}}, command: "a $B", env_file: .env, mem_limit: 1g}
  s:
    <<: *a
    build: {context: ., target: first, args: [W=1]}
    healthcheck: {test: [CMD, a], interval: 1s}
    volumes: [./d:/d:ro, v:/v, ../..:/up]
    ports: ["1:2-3/udp"]
    networks: {default: {aliases: [b]}}
    extra_hosts: ["h:::1"]
    configs: [c]
    user: "1:2"
  t: {extends: s, ports: !reset [], environment: [A, "B=${A:+x}"],
      build: !override {dockerfile_inline: FROM a}}
volumes: {v: }
configs: {c: {content: x}}
"""
SEEDS = [
    ("environment/Dockerfile", DOCKERFILE),
    ("environment/Dockerfile", b"FROM debian\nWORKDIR /app\nCOPY d/ a.log ./\n"),
    ("environment/.dockerignore", IGNORE),
    ("tests/.harborignore", IGNORE),
    ("environment/docker-compose.yaml", COMPOSE),
    ("environment/.env", b"export T=1\nB=\"${T:-x} y\" # c\nA='$z'\n"),
]
BASE = {
    "task.toml": b"",
    "instruction.md": b"Do it.",
    "tests/test.sh": b"true",
    "environment/Dockerfile": b"FROM debian AS first\nARG W\nCOPY . /app\n",
    "environment/.env": b"T=2\n",
    **{f"{top}/{path}": b"x" for top in ("tests", "environment") for path in ("a.log", "d/b.log", "e/d/f")},
}


def read_and_patch(data):
    path = SEEDS[data[0] % len(SEEDS) if data else 0][0]
    files = BASE | ({SEEDS[4][0]: SEEDS[4][1]} if path.endswith(".env") else {}) | {path: data[1:]}
    task = {parent: trees.FOLDER for each in files for parent in trees.parents(each)}
    task |= {each: trees.file(content) for each, content in files.items()}
    with contextlib.suppress(TaskError):
        assemble("t", task, {})
    with contextlib.suppress(TaskError):
        rewrite(task)


if __name__ == "__main__":
    (corpus := Path(sys.argv[1])).mkdir(exist_ok=True)
    for number, (_, seed) in enumerate(SEEDS):
        (corpus / f"seed-{number}").write_bytes(bytes([number]) + seed)
    atheris.Setup(sys.argv, read_and_patch)
    atheris.Fuzz()
