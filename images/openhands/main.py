"""Runs an agent of the OpenHands SDK in the working directory, with the instruction on stdin.

    main.py SETTINGS_FILE [OPTION=VALUE]...

It has the tools that Harbor's openhands-sdk gives it. An option is one of the SDK's LLM.
"""

import json
import os
import sys
from pathlib import Path

# Its own calls go to the sidecar, whatever proxy the task has. Its commands get the task's list back.
COMMANDS_ENV = {"no_proxy": os.environ["no_proxy"]}
os.environ.update(no_proxy="*", LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION")

import litellm  # noqa: E402
from openhands.sdk import LLM, Agent, AgentContext, Conversation, Tool  # noqa: E402
from openhands.sdk.llm.utils.model_features import SEND_REASONING_CONTENT_MODELS  # noqa: E402
from openhands.sdk.skills import load_skills_from_dir  # noqa: E402
from openhands.tools.file_editor import FileEditorTool  # noqa: E402
from openhands.tools.task_tracker import TaskTrackerTool  # noqa: E402
from openhands.tools.terminal import TerminalTool  # noqa: E402


def option(argument):
    """The value is JSON, or else text."""
    name, equals, value = argument.partition("=")
    if not equals or name not in LLM.model_fields:
        sys.exit(f"{argument!r} is not OPTION=VALUE for one of {', '.join(LLM.model_fields)}")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


def with_headers(server):
    """The settings name the variable that holds each header's value."""
    headers = {header: os.environ[variable] for header, variable in server.pop("headers").items()}
    return server | ({"headers": headers} if headers else {})


def skills():
    folder = os.environ.get("ROLLYARD_SKILLS_DIR")
    kinds = load_skills_from_dir(folder, strict=False) if folder and Path(folder).is_dir() else ()
    return [skill for kind in kinds for skill in kind.values()]


def main():
    litellm.disable_hf_tokenizer_download = True
    settings_file, *arguments = sys.argv[1:]
    settings = json.loads(Path(settings_file).read_bytes())
    if settings["keep_reasoning"]:  # it has no option for this, only a list of models
        SEND_REASONING_CONTENT_MODELS.append(settings["llm"]["model"])
    agent = Agent(
        llm=LLM(**settings["llm"] | dict(map(option, arguments))),
        tools=[
            Tool(name=TerminalTool.name, params={"env": COMMANDS_ENV}),
            Tool(name=FileEditorTool.name),
            Tool(name=TaskTrackerTool.name),
        ],
        agent_context=AgentContext(skills=skills()),
        mcp_config={name: with_headers(server) for name, server in settings["mcp_servers"].items()},
    )
    conversation = Conversation(agent=agent, workspace=str(Path.cwd()))
    conversation.send_message(sys.stdin.buffer.read().decode())
    conversation.run()
    if (status := conversation.state.execution_status.value) != "finished":
        sys.exit(f"OpenHands gave up: it ended as {status}")


main()
