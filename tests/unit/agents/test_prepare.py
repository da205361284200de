import json
import random
import re
import subprocess
import tomllib
from contextlib import nullcontext

import pytest
import yaml

from hack.dev.shell import ROOT
from rollyard.agents.prepare import prepare
from rollyard.api.agent import AgentSpec
from rollyard.api.presets import MODEL_PRESETS, PRESETS
from rollyard.formats.pod import AGENT_DIR, INSTRUCTION_FILE, PROXY_URL
from rollyard.util.errors import RollyardError

MODEL = {"name": "org/model", "baseURL": "http://engine:8000/v1", "engine": "vllm"}


def prepared(**spec):
    return prepare(AgentSpec.model_validate(spec), "agent", toolchain=True)


def opencode(**capture):
    return prepared(preset="opencode", model=MODEL, capture=capture)


def file_named(agent, name):
    return next(text for path, text in agent.launch.files.items() if path.endswith(f"/{name}"))


@pytest.mark.parametrize("preset", PRESETS)
def test_the_table_and_a_presets_module_agree_on_whether_it_needs_a_model(preset):
    assert prepared(preset=preset, model=MODEL).preset == preset
    with pytest.raises(RollyardError, match="needs a model") if PRESETS[preset] else nullcontext():
        prepared(preset=preset)


def test_a_command_is_pointed_at_the_sidecar_and_its_own_variables_win():
    own = [{"name": "OPENAI_MODEL", "value": "$mine"}]
    launch = prepared(command=["my-agent", "--flag"], model=MODEL, env=own).launch
    assert launch.command == ["my-agent", "--flag"]
    assert launch.env["OPENAI_BASE_URL"] == f"{PROXY_URL}/v1"
    assert launch.env["ANTHROPIC_BASE_URL"] == PROXY_URL
    assert (launch.env["ROLLYARD_MODEL"], launch.env["OPENAI_MODEL"]) == ("org/model", "$mine")


def test_a_command_without_a_model_gets_only_the_instruction():
    assert prepared(command=["true"]).launch.env == {"ROLLYARD_INSTRUCTION_FILE": INSTRUCTION_FILE}


def test_the_model_and_the_limits_reach_the_plan():
    model = MODEL | {"retryFor": "1m30s", "sampling": {"temperature": 1}, "extraBody": {"seed": 3}}
    agent = prepared(command=["true"], model=model, limits={"maxCalls": 5, "maxTotalOutputTokens": 70})
    assert (agent.model.retry_seconds, agent.model.sampling) == (90, {"temperature": 1})
    assert (agent.model.base_url, agent.model.extra_body) == (MODEL["baseURL"], {"seed": 3})
    assert (agent.capture.max_calls, agent.capture.max_total_output_tokens) == (5, 70)


@pytest.mark.parametrize("preset", MODEL_PRESETS)
def test_a_preset_keeps_its_files_to_itself_and_never_learns_the_servers_address(preset):
    launch = prepared(preset=preset, model=MODEL).launch
    assert {path.removeprefix(f"{AGENT_DIR}/").split("/")[0] for path in launch.files} == {preset}
    assert "engine:8000" not in repr(launch)


@pytest.mark.parametrize(
    ("capture", "on_overflow", "compacts"),
    [
        ({}, "PassThrough", True),
        ({"mode": "Tokens"}, "LengthStop", False),
        ({"mode": "Tokens", "onOverflow": "PassThrough"}, "PassThrough", True),
        ({"onOverflow": "LengthStop"}, "LengthStop", False),
    ],
)
def test_opencode_compacts_only_when_overflows_pass_through(capture, on_overflow, compacts):
    agent = opencode(**capture)
    assert agent.capture.on_overflow == on_overflow
    assert json.loads(file_named(agent, "opencode.json"))["compaction"]["auto"] is compacts


@pytest.mark.parametrize(
    ("window", "opencodes", "claude_codes"), [(32768, 8192, "8192"), (200_000, 32000, None)]
)
def test_a_window_lowers_an_agents_output_limit_only_where_it_is_tight(window, opencodes, claude_codes):
    model = MODEL | {"contextWindow": window}
    config = json.loads(file_named(prepared(preset="opencode", model=model), "opencode.json"))
    limit = config["provider"]["rollyard"]["models"]["org/model"]["limit"]
    assert limit == {"context": window, "output": opencodes}
    env = prepared(preset="claude-code", model=model).launch.env
    assert env.get("CLAUDE_CODE_MAX_OUTPUT_TOKENS") == claude_codes


@pytest.mark.parametrize("network", [True, False])
def test_claude_code_searches_the_web_only_for_a_task_that_has_a_network(network):
    spec = AgentSpec.model_validate({"preset": "claude-code", "model": MODEL})
    command = prepare(spec, "agent", toolchain=True, network=network).launch.command
    assert ("WebSearch" in command[command.index("--disallowed-tools") :]) is not network


def test_any_instruction_comes_out_of_its_envelope_whole():
    mini, claude = (
        prepared(preset=p, model=MODEL).launch.envelope for p in ("mini-swe-agent", "claude-code")
    )
    chance, letters = random.Random(3), "a \t\r\n\\\"'#:{}\0\x1b\x7f\x85\xa0\u2028\ufeff\uffff\U0001f600"
    for _ in range(200):
        text = "".join(chance.choices(letters, k=chance.randrange(40)))
        assert yaml.safe_load(mini.wrap(text)) == {"run": {"task": text}}
        [line] = claude.wrap(text).splitlines()
        assert json.loads(line)["message"]["content"] == text


@pytest.mark.parametrize(
    ("status", "code", "expected"), [("Submitted", 0, 0), ("RepeatedFormatError", 0, 1), ("", 137, 137)]
)
def test_mini_swe_agent_exits_0_only_if_it_submitted(tmp_path, status, code, expected):
    """The program is a stand-in that leaves a trajectory, in which a later message also has a status."""
    info = {"exit_status": status, "submission": ""}
    trajectory = {"info": info, "messages": [{"extra": info | {"exit_status": "Submitted"}}]}
    (tmp_path / "trajectory.json").write_text(json.dumps(trajectory, indent=2))
    (tmp_path / "mini").write_text(f"#!/bin/sh\nexit {code}\n")
    (tmp_path / "mini").chmod(0o755)
    start = file_named(prepared(preset="mini-swe-agent", model=MODEL), "start.sh")
    env = dict.fromkeys(("PATH", "MSWEA_GLOBAL_CONFIG_DIR"), str(tmp_path))
    assert subprocess.run(["/bin/sh", "-c", start], env=env).returncode == expected


def test_a_models_name_stays_text_in_config_files():
    name = 'a"b\\c\n[x]'
    config = tomllib.loads(file_named(prepared(preset="codex", model=MODEL | {"name": name}), "config.toml"))
    assert config["model"] == name


def test_opencodes_date_is_pinned_in_tokens_mode_only():
    [pin] = opencode(mode="Tokens").capture.pins
    prompt = "<env>\n  Platform: linux\n  Today's date: Fri Jan 01 2027\n</env>"
    assert pin.required
    assert re.findall(pin.pattern, prompt, re.MULTILINE) == ["  Today's date: Fri Jan 01 2027"]
    assert opencode().capture.pins == opencode(mode="Tokens", presetPins=False).capture.pins == []


def test_a_pin_adds_to_the_presets_or_replaces_its_namesake():
    added = opencode(mode="Tokens", pins=[{"name": "host", "pattern": "^Host: .*$"}]).capture.pins
    assert [(pin.name, pin.required) for pin in added] == [("date", True), ("host", False)]
    replaced = opencode(mode="Tokens", pins=[{"name": "date", "pattern": "^Date: .*$"}]).capture.pins
    assert [pin.pattern for pin in replaced] == ["^Date: .*$"]


def pins(*patterns):
    return {"command": ["true"], "capture": {"pins": [{"name": "p", "pattern": p} for p in patterns]}}


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (pins("(unclosed"), "'p' is not a Python regular expression"),
        (pins("a{99999999999999999999}"), "'p' is not a Python regular expression"),
        (pins(".*"), "matches empty text"),
        (pins("a", "b"), "two pins named 'p'"),
        ({"preset": "codex"}, "needs a model"),
        ({}, "exactly one"),
        ({"preset": "nop", "command": ["true"]}, "exactly one"),
        ({"command": ["a\0b"]}, "NUL"),
        ({"preset": "nop", "env": [{"name": "A", "value": "\0"}]}, "value of A"),
    ],
)
def test_a_spec_that_cannot_work_is_refused_with_the_reason(spec, words):
    with pytest.raises(RollyardError, match=re.escape(words)):
        prepared(**spec)


def test_what_the_toolchains_share_is_identical():
    """Each image's context is its own folder, and only identical stages are built once."""
    folders = [ROOT / "images" / preset for preset in MODEL_PRESETS]
    stages = {
        (folder / "Dockerfile").read_text().split("AS clients")[1].split("\n\n")[0] for folder in folders
    }
    assert len(stages) == 1
    texts = [(folder / "Dockerfile").read_text() for folder in folders]
    assert len({text.split("AS conda")[1].split("\n\n")[0] for text in texts if "AS conda" in text}) == 1
    assert (ROOT / "images/terminus-2/launch").read_text() == (ROOT / "images/openhands/launch").read_text()
    assert (ROOT / "images/opencode/launch").read_text() == (ROOT / "images/claude-code/launch").read_text()


@pytest.mark.parametrize(
    ("path", "text", "code"),
    [(".qwen/settings.json", "{}", 1), (".env", "A=1\nexport QWEN_SYSTEM_MD=x", 1), (".env", "A=QWEN_", 0)],
)
def test_qwen_code_refuses_a_task_whose_settings_it_would_obey(tmp_path, path, text, code):
    (tmp_path / ".qwen").mkdir()
    (tmp_path / path).write_text(text)
    (tmp_path / "qwen").symlink_to("/bin/true")
    check = prepared(preset="qwen-code", model=MODEL).launch.check
    done = subprocess.run(check, cwd=tmp_path, env={"PATH": f"{tmp_path}:/usr/bin:/bin"}, capture_output=True)
    assert (done.returncode, path.encode() in done.stderr) == (code, bool(code))
