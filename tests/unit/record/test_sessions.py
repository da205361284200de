"""What the record says of how calls relate: only what their contents show."""

import pytest

from tests.unit.record.notebook import TOOLS, Notebook, ids_of

SUMMARY = "So far the files were listed."


def say(role, content):
    return {"role": role, "content": content}


def calling(*commands, key="call_{}"):
    calls = [
        {"id": key.format(place), "function": {"name": "bash", "arguments": f'{{"command": "{command}"}}'}}
        for place, command in enumerate(commands)
    ]
    return say("assistant", "") | {"tool_calls": calls}


def result(text, key="call_0"):
    return say("tool", text) | {"tool_call_id": key}


class Agent(Notebook):
    calls = 0

    def ask(self, system, history, reply, tools=None, **facts):
        self.calls += 1
        history = [say("user", history)] if isinstance(history, str) else history
        reply = say("assistant", reply) if isinstance(reply, str) else reply
        messages = [say("system", system)] * bool(system) + history
        tokens = ids_of(messages), ids_of([reply]), [-1.0] * len(ids_of([reply]))
        body = {"messages": messages, "tools": tools}
        self.write(self.calls, body, {"choices": [{"message": reply}]}, tokens=tokens, **facts)
        return [*history, reply]

    def work(self, task="Go.", command="ls -l /app"):
        return [*self.ask("Work.", task, calling(command), TOOLS), result("a.txt")]

    def events(self):
        sessions = self.trajectory().sessions()
        return [step.extra.event for session in sessions for step in session.steps if step.is_remark]

    def labels(self):
        return [(sample.session, sample.start_reason) for sample in self.samples()]


@pytest.fixture
def agent(tmp_path):
    return Agent(tmp_path / "journal")


@pytest.mark.parametrize(
    "prompts",
    [
        ["What is 2 + 2?", "Name a colour."],
        ["Plan it.", "Do this: Answer number 0."],
        ["Reply with: Answer number 0.", "Once more, reply with: Answer number 0."],
        ["Draft it.", "Review: Answer number 0.", "Mend it, given: Answer number 1."],
    ],
)
@pytest.mark.parametrize("tools", [None, TOOLS])
def test_independent_calls_are_new_histories_and_no_compaction(agent, prompts, tools):
    for number, prompt in enumerate(prompts):
        agent.ask("Help.", prompt, f"Answer number {number}.", tools)
    later = len(prompts) - 1
    assert agent.events() == ["new_history"] * later
    assert agent.labels() == [("main", "start")] + [("main", "new_history")] * later
    said = [step.message for step in agent.trajectory().steps if not step.is_remark]
    assert said == [
        text for n, prompt in enumerate(prompts) for text in ("Help.", prompt, f"Answer number {n}.")
    ]


def test_a_judge_that_quotes_a_chats_last_answer_is_no_compaction(agent):
    history = agent.ask("Help.", "Go.", "A first answer.")
    agent.ask("Help.", [*history, say("user", "More.")], "A second answer.")
    agent.ask("Judge.", "Is this right? A second answer.", "It is right.")
    assert (agent.events(), agent.labels()) == ([], [("main", "start"), ("subagent", "subagent")])


def test_a_side_call_that_saw_nothing_of_the_session_is_no_summary(agent):
    agent.ask("Work.", agent.work(), "Done with it.", TOOLS)
    agent.ask("Plan.", "What next?", "Now write the tests.")
    agent.ask("Work.", "Now write the tests.", "Written.", TOOLS)
    assert agent.events() == ["new_history"]
    assert [session for session, _ in agent.labels()] == ["main", "subagent", "main"]


def test_a_sub_agent_that_is_given_anothers_answer_is_no_compaction(agent):
    history = agent.ask("Lead.", "Go.", calling("Explore it"), TOOLS)
    agent.ask("Work.", agent.work("Explore it"), "The bug is in a.txt.", TOOLS)
    agent.ask("Lead.", [*history, result("The bug is in a.txt.")], calling("Fix it"), TOOLS)
    agent.work("Fix it. The bug is in a.txt.", "vi a.txt")
    assert (agent.events(), len(agent.trajectory().sessions())) == ([], 3)


@pytest.mark.parametrize("shown", ["as messages", "as text", "in its own session"])
def test_a_summary_of_the_session_that_replaces_it_is_a_compaction(agent, shown):
    history = agent.work()
    if shown == "in its own session":
        agent.ask("Work.", [*history, say("user", "Sum up.")], SUMMARY, TOOLS)
    else:
        agent.ask("Sum up.", history if shown == "as messages" else "bash: ls -l /app\na.txt", SUMMARY)
    agent.ask("Work.", f"Earlier: {SUMMARY}", "Done.", TOOLS)
    (remark,) = [step for step in agent.trajectory().steps if step.is_remark]
    assert remark.message == "The context was compacted. The reply to call 2 replaced earlier messages."
    side = [("summary", "summary")] * (shown != "in its own session")
    assert agent.labels() == [("main", "start"), *side, ("main", "compaction")]


def test_a_shorter_history_after_an_overflow_is_a_compaction(agent):
    history = agent.work()
    agent.ask("Work.", history, "", TOOLS, ending="overflow")
    agent.ask("Work.", "Go on.", "Done.", TOOLS)
    (remark,) = [step for step in agent.trajectory().steps if step.is_remark]
    assert remark.message == "The context was compacted. Call 2 did not fit, and the next was shorter."


def test_an_edited_history_is_said_and_a_growing_one_is_not(agent):
    history = agent.work()
    agent.ask("Work.", history, "", TOOLS, ending="error")
    history = [*agent.ask("Work.", history, calling("cat a.txt", key="next"), TOOLS), result("1", "next")]
    assert agent.events() == []
    agent.ask("Work.", [*history[:2], result("[pruned]"), *history[3:]], "Done.", TOOLS)
    assert agent.events() == ["history_rewritten"]


@pytest.mark.parametrize(
    ("system", "reply", "kind"),
    [
        ("You are a title generator.", "Listing files", "auxiliary"),
        ("Generate a short title for this coding session.", '{"title": "Listing files"}', "auxiliary"),
        ("Write the program.", "print(42)", "subagent"),
        ("Write a title for this article.", "On Rivers", "subagent"),
        ("Write a chat server with a title bar.", "import socket\nserve()", "subagent"),
        (None, "print(42)", "subagent"),
    ],
)
def test_only_a_call_that_is_known_to_be_housekeeping_is_auxiliary(agent, system, reply, kind):
    history = agent.work()
    agent.ask(system, "Go.", reply)
    agent.ask("Work.", history, "Done.", TOOLS)
    assert agent.labels() == [("main", "start"), (kind, kind)]


def test_a_title_is_not_the_main_session_of_an_agent_that_makes_one_other_call(agent):
    agent.ask("You are a title generator.", "Go.", "Listing files")
    agent.ask("Help.", "Go.", "print(42)")
    assert [session for session, _ in agent.labels()] == ["auxiliary", "main"]


@pytest.mark.parametrize(
    ("commands", "prompt", "referring"),
    [(["one"], "Explore.", [1]), (["one", "two"], "Explore.", [0, 0]), (["one", "two"], "Do two.", [0, 1])],
)
def test_a_tool_call_refers_to_a_sub_agent_only_if_it_can_be_told_which(agent, commands, prompt, referring):
    agent.ask("Lead.", "Go.", calling(*commands), TOOLS)
    agent.work(prompt)
    results = agent.trajectory().steps[-1].results
    assert [len(entry.subagent_trajectory_ref) for entry in results] == referring


def test_calls_that_share_an_id_each_keep_their_result(agent):
    history = agent.ask("Work.", "Go.", calling("one", "two", key=""), TOOLS)
    agent.ask("Work.", [*history, result("1", ""), result("2", "")], "Done.", TOOLS)
    calls = agent.trajectory().steps[2].calls()
    assert [(call.arguments["command"], text) for call, text in calls] == [("one", "1"), ("two", "2")]


@pytest.mark.parametrize(("second", "total"), [((5, 1), 12), ((None, None), None), ((0, 0), None)])
def test_a_reply_with_no_usage_has_no_tokens_and_leaves_the_total_unknown(agent, second, total):
    history = agent.ask("Help.", "Go.", "One.", input_tokens=7, output_tokens=2)
    agent.ask(
        "Help.", [*history, say("user", "More.")], "Two.", input_tokens=second[0], output_tokens=second[1]
    )
    trajectory = agent.trajectory()
    assert [step.metrics.prompt_tokens for step in trajectory.steps if step.metrics] == [7, second[0] or None]
    assert trajectory.final_metrics.total_prompt_tokens == total


def test_tools_that_are_offered_in_the_history_count_as_tools(agent):
    group = {"type": "namespace", "tools": [{"type": "function", "name": "bash", "parameters": {}}]}
    offer = {"type": "additional_tools", "role": "developer", "tools": [group]}
    agent.write(1, {"input": [offer, say("developer", "Work."), say("user", "Go.")]}, {}, dialect="responses")
    trajectory = agent.trajectory()
    assert [step.message for step in trajectory.steps[:2]] == ["Work.", "Go."]
    assert [tool["function"]["name"] for tool in trajectory.agent.tool_definitions] == ["bash"]
