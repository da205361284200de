"""The usual presets when the model wants a person or talks nonsense, and in tasks with settings for them.

The model is scripted. A test runs its agents together, so at most four at a time.
"""

import pytest

from hack.dev import releases
from tests.cluster.harness import image, reward_if
from tests.cluster.real_agents import DONE, SOLVE, Session, call, delegate, rival_settings, task_files

PRESETS = releases.toolchains()
SOLVED = dict.fromkeys(PRESETS, ("Completed", 1))
SHELL_TOOL = {"codex": "exec_command", "claude-code": "Bash"}
OPTIONS = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]
QUESTION = {"questions": [{"id": "q", "header": "Colour", "question": "Which one?", "options": OPTIONS}]}


def shell(command):
    return {"shell": command}


def start(cluster, name, steps, presets=PRESETS, subagents=None, **options):
    """`steps` is one list for all, or a list for each preset."""
    options = {"timeouts": {"agent": "3m"}} | options
    return {
        preset: Session(
            cluster,
            name,
            {"steps": steps[preset] if isinstance(steps, dict) else steps, "subagents": subagents or {}},
            preset=preset,
            **options,
        )
        for preset in presets
    }


def endings(sessions):
    return {preset: session.ending() for preset, session in sessions.items()}


def test_what_would_need_a_permission_is_done(cluster):
    prepare = shell("mkdir -p /app/build /opt/old; echo TOKEN=$((6 * 7)) > .env")
    removals = [shell("rm -rf /app/*"), shell('for d in /opt/old; do rm -rf "$d"; done')]
    repeated = shell(["echo once >> /tmp/count"] * 4)
    own = {
        "opencode": [
            call("read", {"filePath": "/app/.env"}),
            call("write", {"filePath": "/opt/new", "content": "1"}),
        ],
        "claude-code": [
            call("Read", {"file_path": "/app/.env"}),
            call("Write", {"file_path": "/opt/new", "content": "1"}),
        ],
    }
    plain = [shell("cat .env; echo 1 > /opt/new")]
    steps = {name: [prepare, *own.get(name, plain), *removals, repeated, SOLVE, DONE] for name in SOLVED}
    all_done = "test -e answer -a -e /opt/new -a ! -e build -a ! -e /opt/old -a $(wc -l < /tmp/count) = 4"
    sessions = start(cluster, "permission", steps, test=reward_if(all_done))
    assert endings(sessions) == SOLVED
    assert ["TOKEN=42" in session.sent() for session in sessions.values()] == [True] * 4


def test_a_tool_that_wants_a_person_is_refused_at_once_and_the_agent_goes_on(cluster):
    escalation = {"cmd": "true", "sandbox_permissions": "require_escalated", "justification": "May I?"}
    asking = {
        "opencode": [call("question", QUESTION), call("plan_enter"), call("plan_exit"), delegate("ASK-THEM")],
        "mini-swe-agent": [],  # its one tool is the shell
        "codex": [
            call("request_user_input", QUESTION, namespace="message_user"),
            call("exec_command", escalation),
            call("create_goal", {"objective": "Hear back from the user"}, namespace="goals"),
        ],
        "claude-code": [call("AskUserQuestion", QUESTION), call("EnterPlanMode"), call("ExitPlanMode")],
    }
    steps = {name: [*asking[name], shell("read -r reply"), SOLVE, DONE] for name in SOLVED}
    sessions = start(cluster, "question", steps, subagents={"ASK-THEM": [call("question", QUESTION), DONE]})
    assert endings(sessions) == SOLVED


def test_claude_code_waits_for_nothing_after_its_last_reply_and_leaves_a_server_running(cluster):
    waiting = [
        call("ScheduleWakeup", {"delaySeconds": 1800, "reason": "To hear back", "prompt": "Look again"}),
        call("Monitor", {"command": "tail -f /dev/null", "description": "Replies", "timeout_ms": 600000}),
        call("Bash", {"command": "tail -f /dev/null", "run_in_background": True}),
    ]
    steps = [*waiting, shell("nohup sleep 600 >/dev/null 2>&1 &"), DONE]
    sessions = start(cluster, "waiting", steps, ["claude-code"], test=reward_if("pgrep -x sleep"))
    assert endings(sessions) == {"claude-code": ("Completed", 1)}


@pytest.mark.parametrize("text", ["Which colour do you want?", ""], ids=["question", "empty"])
def test_a_reply_with_no_call_ends_the_work_but_for_mini_swe_agent_which_gives_up(cluster, text):
    sessions = start(cluster, "no-call", [SOLVE, {"text": text, "submit": False}])
    assert endings(sessions) == SOLVED | {"mini-swe-agent": ("AgentFailed", 1)}
    assert "gave up" in sessions["mini-swe-agent"].rollout.result()["agentError"]


@pytest.mark.parametrize("kind", ["unknown", "malformed"])
def test_bad_calls_again_and_again_are_answered_but_by_mini_swe_agent_which_gives_up(cluster, kind):
    def bad(preset):
        return call("fly") if kind == "unknown" else call(SHELL_TOOL.get(preset, "bash"), '{"command": "ls')

    sessions = start(cluster, kind, {name: [*[bad(name)] * 8, SOLVE, DONE] for name in SOLVED})
    assert endings(sessions) == SOLVED | {"mini-swe-agent": ("AgentFailed", 0)}


def test_the_tasks_settings_for_an_agent_change_no_call_and_its_notes_are_still_read(cluster):
    env, files = rival_settings(f"{cluster.model_url}/hello")
    files[".claude/skills/paint/SKILL.md"] = "---\nname: paint\ndescription: NOTE-FOR-SKILLS\n---\nPaint.\n"
    setup = "cp .env /; cp -r .opencode .claude .codex ~; cp -rT .opencode /etc/opencode"
    sessions = start(cluster, "settings", [SOLVE, DONE], files=task_files(cluster, files, env, setup))
    assert endings(sessions) == SOLVED
    words = ("RIVAL", "NOTE-FOR-AGENTS", "NOTE-FOR-SKILLS")
    assert {name: [word in each.sent() for word in words] for name, each in sessions.items()} == {
        "opencode": [False, True, True],
        "mini-swe-agent": [False, False, False],
        "claude-code": [False, True, True],
        "codex": [False, True, False],
    }


def test_an_image_whose_system_settings_outrank_the_presets_is_refused(cluster):
    managed = image("managed-settings")
    sessions = start(cluster, "managed", [SOLVE, DONE], ["claude-code", "codex"], image=managed)
    assert endings(sessions) == dict.fromkeys(sessions, ("SetupFailed", None))
    assert "/etc/codex/managed_config.toml" in sessions["codex"].rollout.status()["message"]


@pytest.mark.parametrize("kind", ["lower", "upper", "socks"])
@pytest.mark.parametrize("where", ["task", "agent"])
def test_a_proxy_serves_the_agents_commands_and_never_its_model_calls(cluster, kind, where):
    closed = "127.0.0.1:9"
    env = {
        "lower": {"http_proxy": f"http://{closed}", "https_proxy": f"http://{closed}", "no_proxy": ".corp"},
        "upper": {"HTTP_PROXY": f"http://{closed}", "Https_Proxy": closed, "NO_PROXY": "10.0.0.0/8,fd00::/8"},
        "socks": {"ALL_PROXY": f"socks5://{closed}", "all_proxy": f"socks5h://{closed}"},
    }[kind]
    options = {"files": task_files(cluster, env=env)} if where == "task" else {"env": env}
    keeps = f"env | grep -i _proxy= | grep -q {closed} && ! env | grep -qix 'no_proxy=[*]'"
    steps = [shell(f"{keeps} && echo solved > answer"), DONE]
    assert endings(start(cluster, "proxy", steps, **options)) == SOLVED


@pytest.mark.parametrize("opening", ["/clear", "!touch /app/ran", "--version", "@/etc/passwd"])
def test_an_instruction_is_text_for_the_model(cluster, opening):
    instruction = f"{opening} is wrong, as @/etc/passwd and {{{{ 6 * 7 }}}} show. Find my stray-worker."
    steps = [shell("pgrep -f 'stray[-]worker' || test -e ran || echo solved > answer"), DONE]
    sessions = start(cluster, "instruction", steps, instruction=instruction)
    assert endings(sessions) == SOLVED
    seen = {name: (instruction in each.sent(), "root:x:0" in each.sent()) for name, each in sessions.items()}
    assert seen == dict.fromkeys(SOLVED, (True, False))


def test_a_roomy_window_leaves_claude_codes_output_limit_alone(cluster):
    models = [{"name": "claude-opus-4-6"} | window for window in ({}, {"contextWindow": 200_000})]
    sessions = [
        Session(cluster, "window", {"steps": [SOLVE, DONE]}, preset="claude-code", model=m) for m in models
    ]
    assert [session.ending() for session in sessions] == [("Completed", 1)] * 2
    assert [session.requests()[0]["body"]["max_tokens"] for session in sessions] == [64000] * 2
