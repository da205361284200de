"""The presets whose toolchains `make up` does not build. The agents are real, and the model is scripted."""

import pytest

from hack.dev import releases
from rollyard.api.presets import MODEL_PRESETS
from tests.cluster.harness import image, reward_if
from tests.cluster.real_agents import DONE, SOLVE, Session, assert_harbor_accepts, call, task_files

PRESETS = [preset for preset in MODEL_PRESETS if preset not in releases.toolchains()]
INSTRUCTION = "/clear is no command, and a@b.c, @answer, {x} and $(id) are text.\n\n  Find my stray-worker: é"
LOOK = {"reasoning": "Look.", "shell": "echo found-$((6 * 7)); nohup sleep 600 >/dev/null 2>&1 &"}
CLOSED = "127.0.0.1:9"
PROXIES = {"http_proxy": f"http://{CLOSED}", "ALL_PROXY": f"socks5://{CLOSED}", "NO_PROXY": "fd00::/8"}


def start(cluster, preset, steps, **options):
    return Session(cluster, preset, {"steps": steps}, preset=preset, timeouts={"agent": "3m"}, **options)


@pytest.mark.parametrize("preset", PRESETS)
def test_it_finishes_a_task_as_one_sample_and_leaves_its_server_running(cluster, tested, preset, tmp_path):
    solve = {"shell": "pgrep -f 'stray[-]worker' || echo solved > answer"}
    session = start(
        cluster,
        preset,
        [LOOK, solve, DONE],
        image=image("nonroot"),
        instruction=INSTRUCTION,
        capture={"mode": "Tokens"},
        test=reward_if('grep -qx solved answer && test "$(ls -A)" = answer && pgrep -x sleep'),
    )
    assert session.ending() == ("Completed", 1), session.rollout.describe()
    tested(preset, session.rollout.result()["provenance"]["agentVersion"])
    steps = session.rollout.json("trajectory.json")["steps"]
    assert any(INSTRUCTION in str(step["message"]) for step in steps if step["source"] == "user")
    assert "found-42" in session.sent()
    assert len(session.samples()) == 1
    assert_harbor_accepts(session.rollout, tmp_path)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_tasks_proxy_and_settings_serve_its_commands_and_never_the_model_calls(cluster, preset):
    elsewhere = f"{cluster.model_url}/hello/v1"
    env = PROXIES | dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE", "LLM_BASE_URL"), elsewhere)
    files = {".env": f"OPENAI_BASE_URL={elsewhere}\nHTTPS_PROXY=http://{CLOSED}\n"}
    keeps = f"env | grep -i _proxy= | grep -q {CLOSED} && ! env | grep -qix 'no_proxy=[*]'"
    steps = [{"shell": f"{keeps} && echo solved > answer"}, DONE]
    session = start(cluster, preset, steps, files=task_files(cluster, files, env))
    assert session.ending() == ("Completed", 1), session.rollout.describe()


@pytest.mark.parametrize(
    ("preset", "steps", "args"),
    [
        ("terminus-2", [SOLVE, {"shell": "exit"}], []),
        ("terminus-2", [SOLVE], ["max_turns=2"]),
        ("qwen-code", [SOLVE], ["--max-session-turns", "2"]),
        ("openhands", [SOLVE], []),
    ],
    ids=["closed-terminal", "max-turns", "session-turns", "stuck"],
)
def test_one_that_gives_up_is_graded_and_not_completed(cluster, preset, steps, args):
    session = start(cluster, preset, steps, spec={"args": args})
    assert session.ending() == ("AgentFailed", 1), session.rollout.describe()


def test_qwen_code_waits_for_no_person_and_no_watch(cluster):
    options = [{"label": "Red", "description": "Warm"}, {"label": "Blue", "description": "Cold"}]
    waiting = [
        call("ask_user_question", {"questions": [{"header": "A", "question": "Which?", "options": options}]}),
        call("enter_plan_mode"),
        call("monitor", {"command": "tail -f /dev/null", "description": "Replies"}),
        call("run_shell_command", {"command": "tail -f /dev/null", "is_background": True}),
    ]
    session = start(cluster, "qwen-code", [*waiting, SOLVE, DONE])
    assert session.ending() == ("Completed", 1), session.rollout.describe()


def test_terminus_goes_on_in_the_same_terminal_in_a_tasks_next_step(cluster):
    files = {"task.toml": '[[steps]]\nname = "one"\n[[steps]]\nname = "two"\n'}
    for step, count in (("one", "x"), ("two", "xx")):
        files[f"steps/{step}/instruction.md"] = "Count."
        files[f"steps/{step}/tests/test.sh"] = reward_if(f"grep -qx {count} /app/answer")
    session = start(cluster, "terminus-2", [{"shell": "n=x$n; echo $n > answer"}, DONE], files=files)
    assert session.ending() == ("Completed", 1), session.rollout.describe()
