"""MCP servers, skills, extra arguments and the prompt template, as each launch gets them."""

import json
import re
import subprocess

import pytest

from rollyard.agents.prepare import prepare
from rollyard.api.agent import AgentSpec
from rollyard.api.presets import MODEL_PRESETS
from rollyard.formats.pod import AGENT_DIR
from rollyard.formats.task import Environment, McpServer
from rollyard.util.errors import RollyardError

MODEL = {"name": "org/model", "baseURL": "http://engine:8000/v1"}
LOCAL = McpServer(name="notes", transport="stdio", command="serve", args=["--fast"])
EVENTS = McpServer(name="old", transport="sse", url="http://old:80/sse")
KEYED = McpServer(name="web", transport="streamable-http", url="http://web/mcp", headers={"X-Key": "KEY_0"})


def launch(task=None, **spec):
    return prepare(AgentSpec.model_validate({"model": MODEL} | spec), "a", toolchain=True, task=task).launch


@pytest.mark.parametrize(
    ("preset", "task", "words"),
    [
        ("mini-swe-agent", Environment(skills_dir="/skills"), "skills (environment.skills_dir), which mini"),
        ("mini-swe-agent", Environment(mcp_servers=[KEYED]), "the headers of the MCP server 'web'"),
        ("codex", Environment(mcp_servers=[LOCAL, EVENTS]), "the transport sse of the MCP server 'old'"),
    ],
)
def test_what_a_preset_cannot_use_is_refused_by_name(preset, task, words):
    with pytest.raises(RollyardError, match=re.escape(words)):
        launch(task, preset=preset)


@pytest.mark.parametrize("preset", ["oracle", "nop"])
def test_a_control_runs_whatever_the_task_offers(preset):
    assert launch(Environment(mcp_servers=[KEYED, EVENTS], skills_dir="/s"), preset=preset).command == []


def test_a_command_is_told_where_the_tools_are():
    own = launch(Environment(mcp_servers=[LOCAL, KEYED], skills_dir="/s"), command=["mine"])
    assert (own.command, own.env["ROLLYARD_SKILLS_DIR"]) == (["mine"], "/s")
    assert json.loads(own.files[own.env["ROLLYARD_MCP_CONFIG"]])["mcpServers"] == {
        "notes": {"type": "stdio", "command": "serve", "args": ["--fast"]},
        "web": {"type": "http", "url": "http://web/mcp", "headers": {"X-Key": "${KEY_0}"}},
    }


def test_an_agent_with_only_a_shell_reads_of_the_servers_after_its_prompt():
    task = Environment(mcp_servers=[LOCAL])
    told = launch(task, preset="mini-swe-agent", promptTemplate="{{instruction}} Be brief.").told("Do it.")
    assert told == "Do it. Be brief.\n\nThis task has these MCP servers:\n- notes (stdio): serve --fast\n"


def set_up(task, folder):
    own = launch(task, preset="codex")
    script = own.files[own.command[1]].replace(f"{AGENT_DIR}/codex/skills", "home")
    command = ["/bin/sh", "-c", script, "sh", "echo", "started"]
    return subprocess.run(command, cwd=folder, env=own.env, capture_output=True, text=True)


@pytest.mark.parametrize(("program", "starts"), [("cat", True), ("/no/such; true", False)])
def test_an_agent_does_not_start_without_a_servers_program(tmp_path, program, starts):
    done = set_up(
        Environment(mcp_servers=[McpServer(name="a", transport="stdio", command=program)]), tmp_path
    )
    assert (done.returncode == 0, "started" in done.stdout, program not in done.stderr) == (starts,) * 3


@pytest.mark.parametrize("skills", ["my $skills", "absent"])
def test_skills_are_linked_whatever_their_folder_is_called(tmp_path, skills):
    (tmp_path / "my $skills/paint it").mkdir(parents=True)
    assert set_up(Environment(skills_dir=skills), tmp_path).stdout == "started\n"
    found = [path.resolve() for path in (tmp_path / "home").iterdir()]
    assert found == [tmp_path / "my $skills/paint it"] * (skills != "absent")


@pytest.mark.parametrize("preset", MODEL_PRESETS)
def test_args_follow_a_presets_own(preset):
    assert launch(preset=preset, args=["--x", "1"]).command == [*launch(preset=preset).command, "--x", "1"]


def test_the_instruction_is_never_itself_a_template():
    own = launch(command=["mine"], promptTemplate='{"a": {"b": 1}} {{ instruction }}; {{instruction}}')
    assert own.told(r"\1 {{ instruction }}") == r'{"a": {"b": 1}} \1 {{ instruction }}; \1 {{ instruction }}'


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ({"preset": "nop", "args": ["x"]}, "takes no args"),
        ({"command": ["x"], "promptTemplate": "Do {instruction}"}, "must hold {{ instruction }}"),
        ({"command": ["x"], "promptTemplate": "{{ instruction }} in {{ cwd }}"}, "'{{ cwd }}'"),
        ({"command": ["x"], "promptTemplate": "{% if x %}{{ instruction }}{% endif %}"}, "'{% if'"),
    ],
)
def test_arguments_or_a_template_that_would_not_apply_are_refused(spec, words):
    with pytest.raises(RollyardError, match=re.escape(words)):
        launch(**spec)
