"""Reading a compose file as Compose does under Harbor."""

import pytest
import yaml

from rollyard.formats import variables
from rollyard.formats.task import Mount, Variable
from rollyard.tasks.errors import TaskError, Unsupported

FILE = "environment/docker-compose.yaml"
CLEAN = """
services:
  main:
    depends_on: {db: {condition: service_healthy}}
    environment: {A: "1", B: "no"}
  db:
    image: redis
    environment: {A: "1", B: "no"}
    command: [redis-server, --save, ""]
    ports: ["22:22"]
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s, retries: 5}
"""
LOOSE = """
version: 3.8
x-env: &env {A: 1, B: no}
x-base: &base
  environment: *env
services:
  main:
    <<: *base
    depends_on: {db: {condition: service_healthy}}
  db:
    image: redis
    environment: [A=1, B=no]
    command: redis-server --save ''
    ports: [22:22]
    volumes:
    healthcheck: {test: [CMD, redis-cli, ping], interval: 2s, retries: "5"}
"""


@pytest.fixture
def composed(read):
    def composed(services, files=None, toml=None, env=None, **top):
        text = yaml.safe_dump({"services": services, **top}, sort_keys=False)
        return read({FILE: text} | (files or {}), toml=toml, variables=env)

    return composed


@pytest.mark.parametrize(
    "files",
    [
        {FILE: LOOSE},
        {FILE: "\ufeff" + CLEAN.replace("\n", "\r\n")},
        {FILE: CLEAN.encode("utf-16")},
        {"environment/docker-compose.yml": CLEAN},
    ],
    ids=["anchors and lists", "Windows", "UTF-16", "yml"],
)
def test_a_file_as_people_save_it_gives_the_clean_files_task(read, files):
    clean = read({FILE: CLEAN}).manifest
    (db,) = clean.services
    assert (db.command, db.environment.env) == (["redis-server", "--save", ""], {"A": "1", "B": "no"})
    assert (db.health_command, db.healthcheck.start_period_seconds) == (["redis-cli", "ping"], 10)
    assert read(files).manifest.digest == clean.digest


def test_a_yml_without_main_is_not_harbors(read):
    task = read({"environment/docker-compose.yml": "services: {client: {image: a}}"})
    assert (task.manifest.services, "no service named main" in task.warnings[0]) == ([], True)


def test_harbors_old_boilerplate_changes_nothing(composed, read):
    main = {
        "build": {"context": "${CONTEXT_DIR}"},
        "image": "${MAIN_IMAGE_NAME}",
        "command": ["sh", "-c", "sleep infinity"],
        "volumes": ["${HOST_VERIFIER_LOGS_PATH}:${ENV_VERIFIER_LOGS_PATH}"],
        "deploy": {"resources": {"limits": {"cpus": "${CPUS}", "memory": "${MEMORY}"}}},
    }
    for toml in ("", "environment = {cpus = 0.5, memory_mb = 300}"):
        assert composed({"main": main}, toml=toml).manifest.digest == read(toml=toml).manifest.digest


def test_main_changes_the_sandbox_and_task_toml_has_the_last_word_on_env(composed):
    main = {
        "command": "serve --port 1",
        "user": "agent",
        "working_dir": "/srv",
        "env_file": "a.env",
        "environment": {"A": "compose", "B": "compose", "C": "${A}"},
        "healthcheck": {"test": "true"},
        "mem_limit": "1g",
    }
    files = {
        "environment/Dockerfile": 'FROM a\nENTRYPOINT ["/start"]\nHEALTHCHECK CMD false',
        "environment/a.env": "B=file\r\nD='$x' # c\n",
    }
    manifest = composed({"main": main}, files, 'environment.env.A = "toml"').manifest
    sandbox = manifest.environment
    assert sandbox.env == {"A": "toml", "B": "compose", "C": "toml", "D": "$x"}
    assert sandbox.entrypoint == ["/start", "serve", "--port", "1"]
    assert (sandbox.user, manifest.needs_root, sandbox.workdir, sandbox.memory_mb) == (
        "agent",
        True,
        "/srv",
        1024,
    )
    assert [check.command for check in sandbox.healthchecks] == ["true"]


@pytest.mark.parametrize(
    ("text", "unset", "empty", "given"),
    [
        ("$V/${V}$$V", "/$V", "/$V", "v/v$V"),
        ("${V:-d}", "d", "d", "v"),
        ("${V-d}", "d", "", "v"),
        ("${V:+o}", "", "", "o"),
        ("${V+o}", "", "o", "o"),
        ("${V:-${W:-a b}}", "a b", "a b", "v"),
        ("${FROM_FILE:-d}${V}", "f", "f", "fv"),
        ("5$ }", "5$ }", "5$ }", "5$ }"),
    ],
)
def test_a_variable_gives_the_same_at_the_push_and_in_the_pod(composed, text, unset, empty, given):
    services, files = {"main": {"environment": {"X": text}}}, {"environment/.env": "FROM_FILE=f"}
    late = composed(services, files).manifest.environment
    for values, expected in (({}, unset), ({"V": ""}, empty), ({"V": "v"}, given)):
        assert variables.settle(late, values).env["X"] == expected
        assert (
            variables.settle(composed(services, files, env=values).manifest.environment, {}).env["X"]
            == expected
        )


def test_a_services_variables_are_filled_when_the_pod_runs(composed):
    db = {
        "image": "db:${TAG:-1}",
        "command": 'serve $FLAGS "$FLAGS"',
        "environment": ["BARE", "K=${KEY:?set it}"],
    }
    manifest = composed({"db": db}).manifest
    assert [each for each in manifest.variables if each.required] == [Variable(name="KEY", required=True)]
    (service,) = variables.settle(manifest, {"KEY": "k", "FLAGS": "-a -b", "TAG": "2"}).services
    assert (service.environment.image, service.environment.env) == ("db:2", {"K": "k"})
    assert service.command == ["serve", "-a", "-b", "-a -b"]


def test_services_start_after_what_they_need_and_slow_ones_last(composed):
    healthy = {"image": "i", "healthcheck": {"test": "true"}}
    services = {
        "app": {"image": "i", "depends_on": {"migrate": {"condition": "service_completed_successfully"}}},
        "migrate": {"image": "i", "depends_on": {"db": {"condition": "service_healthy"}}},
        "db": healthy,
        "cache": {"extends": "base", "environment": ["B=2"]},
        "base": {"image": "i", "environment": {"A": "1"}},
        "debug": {"image": "i", "profiles": ["never"]},
    }
    found = composed(services).manifest.services
    assert [(each.name, each.finishes) for each in found] == [
        ("cache", False),
        ("base", False),
        ("db", False),
        ("migrate", True),
        ("app", False),
    ]
    assert found[0].environment.env == {"A": "1", "B": "2"}


def test_every_name_of_a_service_leads_to_the_pod(composed):
    db = {
        "image": "i",
        "hostname": "H",
        "container_name": "my_db",
        "networks": {"n": {"aliases": ["a.test"]}},
    }
    main = {"networks": ["n"], "links": ["db:linked"], "extra_hosts": ["far:192.0.2.1"]}
    manifest = composed({"main": main, "db": db}, networks={"n": {"internal": True}}).manifest
    local = dict.fromkeys(["main", "linked", "db", "h", "my_db", "a.test"], "127.0.0.1")
    assert (manifest.hosts, manifest.environment.network) == (local | {"far": "192.0.2.1"}, False)


def test_mounts_come_from_the_task_or_start_empty(composed):
    main = {"volumes": ["./data:/data:ro", "shared:/shared", "${CONTEXT_DIR}/../..:/up"]}
    db = {
        "image": "i",
        "volumes": [{"type": "volume", "source": "shared", "target": "/s"}, "${HOST_AGENT_LOGS_PATH}:/out"],
        "configs": ["conf"],
    }
    files = {"environment/data/a": "a", "environment/other": "b"}
    task = composed(
        {"main": main, "db": db}, files, volumes={"shared": None}, configs={"conf": {"content": "x"}}
    )
    own = {each.target: each for each in task.manifest.environment.mounts}
    its = {each.target: each for each in task.manifest.services[0].environment.mounts}
    assert own["/data"] == Mount(target="/data", source="mounted/task/environment/data", read_only=True)
    assert (own["/shared"].volume, own["/logs/agent"].volume) == (its["/s"].volume, its["/out"].volume)
    assert (its["/dev/shm"].in_memory, "/dev/shm" in own) == (True, False)
    assert (own["/up"].source, "/up of main is an empty volume" in task.warnings[0]) == (None, True)
    mounted = {
        path for path, entry in task.bundle.items() if path.startswith("mounted/") and entry.kind == "file"
    }
    assert mounted == {"mounted/task/environment/data/a", its["/conf"].source}


def test_each_variant_of_a_build_is_an_image_of_its_own(composed):
    source = "ARG V=1\nFROM a:$V AS first\nARG W\nCOPY f /\nFROM b\n"
    services = {
        "plain": {"build": "./api", "image": "api"},
        "again": {"image": "api"},
        "special": {"build": {"context": "api", "target": "first", "args": ["V=2", 'W=a "$$b']}},
        "twin": {"image": "${MAIN_IMAGE_NAME}"},
    }
    task = composed(services, {"environment/api/Dockerfile": source, "environment/api/f": ""})
    plain, again, special, twin = (each.environment.digest for each in task.manifest.services)
    assert (again, twin) == (plain, task.manifest.environment.digest)
    build = next(each.build for each in task.recipes if each.digest == special != plain)
    assert build.source == b'ARG V="2"\nFROM a:$V AS first\nARG W="a \\"\\$b"\nCOPY f /'
    assert build.dockerfile.final.args == {"W": 'a "$b'}


@pytest.mark.parametrize(
    ("db", "named"),
    [
        ({"privileged": True}, "db.privileged"),
        ({"volumes": ["/var/run/docker.sock:/var/run/docker.sock"]}, "db.volumes: .*Docker's"),
        ({"cap_add": ["SYS_ADMIN"]}, "db.cap_add: .*SYS_ADMIN"),
        ({"expose": [80]}, "db.ports: main listens on 80 too"),
        ({"ports": ["127.0.0.1:1-3:79-81"]}, "db.ports: main listens on 80 too"),
        ({"network_mode": "host"}, "db.network_mode"),
        ({"networks": ["back"]}, "db.networks: main must not reach it"),
        ({"devices": ["/dev/kvm"]}, "db.devices"),
        ({"user": "postgres"}, "db.user"),
        ({"deploy": {"replicas": 2}}, "db.deploy.replicas"),
        ({"build": "../.."}, "db.build"),
        ({"extends": {"file": "other.yaml", "service": "a"}}, "db.extends"),
        ({"depends_on": {"main": {"condition": "service_healthy"}}}, "db.depends_on"),
    ],
)
def test_what_a_pod_cannot_do_is_refused_by_name(composed, db, named):
    with pytest.raises(Unsupported, match=f"services.{named}"):
        composed({"main": {"ports": ["8080:80"]}, "db": {"image": "i"} | db}, networks={"back": None})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("services: [a]", "map of `services`"),
        ("services: {a: {}}", "neither an image nor a build"),
        ("services: {a: {image: i, enviroment: [A]}}", "nearest known key is environment"),
        ("services: {a: {image: i, image: j}}", "given twice"),
        ("services: {a: {image: i, depends_on: [b]}, b: {image: i, depends_on: [a]}}", "circle"),
        ("services: {main: {depends_on: [b]}}", "depends on b"),
        ("services: {main: {volumes: ['v:/v']}}", "not declared"),
        ("services: {main: {command: '${A'}}", "not a variable"),
        ("services: {main: {healthcheck: {test: x, interval: 5}}}", "healthcheck.interval"),
        ("services: {main: {user: '${A:?}'}}", "--env A=VALUE"),
        ("services: {main: {command: '" + "${A:-" * 7 + "}" * 7 + "'}}", "nested more than 6"),
        ("services: {" + ", ".join(f"s{n}: {{}}" for n in range(17)) + "}", "more than 16 services"),
        ("services: {main: {command: '" + "$A" * 30_000 + "'}}", "more than 1 MiB"),
        ("services: {main: {env_file: [" + "a," * 9 + "]}}", "env_file: .*<= 8"),
        ("x: " + "[" * 100, "deeper than 64"),
        ("#" * 300_000, "limit is 256 KiB"),
    ],
    ids=lambda value: value[:40],
)
def test_a_broken_file_names_its_cause(read, text, cause):
    with pytest.raises(TaskError, match=cause):
        read({FILE: text})


def test_a_hook_must_name_a_service_that_runs(composed):
    toml = '[[verifier.collect]]\ncommand = "dump"\nservice = "db"'
    assert composed({"db": {"image": "i"}}, toml=toml).manifest.visited_services == ["db"]
    with pytest.raises(TaskError, match="names the service db"):
        composed({}, toml=toml)
