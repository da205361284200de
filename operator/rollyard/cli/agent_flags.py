"""The options with which `run` and `doctor` describe an agent that has no AgentSpec."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from rollyard.api.agent import AgentSpec
from rollyard.api.presets import MODEL_PRESETS
from rollyard.client import agent_folder
from rollyard.client.client import Client
from rollyard.client.specs import validated
from rollyard.kube.client import AGENT_SPECS, Object
from rollyard.tasks import text

PANEL = "For an agent that is a preset or a folder"

ModelName = Annotated[
    str | None, typer.Option("--model", "-m", help="The model's name on its server.", rich_help_panel=PANEL)
]
BaseUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="The server's API root, as pods reach it.", rich_help_panel=PANEL),
]
EngineName = Annotated[
    str | None,
    typer.Option(
        "--engine", help="vllm, sglang, llamacpp, anthropic, or by default openai.", rich_help_panel=PANEL
    ),
]
KeySecret = Annotated[
    str | None,
    typer.Option(metavar="SECRET/KEY", help="The Secret that holds the server's key.", rich_help_panel=PANEL),
]
ContextWindow = Annotated[
    int | None, typer.Option(min=1, metavar="TOKENS", help="The model's window.", rich_help_panel=PANEL)
]
AgentArg = Annotated[
    list[str] | None,
    typer.Option(metavar="ARG", help="One more argument for its program. Repeatable.", rich_help_panel=PANEL),
]
PromptTemplate = Annotated[
    Path | None,
    typer.Option(
        exists=True,
        dir_okay=False,
        help="A file with what to tell it, and {{ instruction }} where the task's goes.",
        rich_help_panel=PANEL,
    ),
]

_TEMPLATE_BYTES = 1 << 20  # more than the API takes


def spec_fields(model: Object, args: list[str] | None = None, template: Path | None = None) -> Object:
    """As much of an AgentSpec as the flags give."""
    fields = {field: value for field, value in (("model", model), ("args", args)) if value}
    if template is None:
        return fields
    with template.open("rb") as file:
        return fields | {"promptTemplate": text.plain(file.read(_TEMPLATE_BYTES), str(template))}


def model_fields(
    name: str | None, base_url: str | None, engine: str | None, key_secret: str | None, window: int | None
) -> Object:
    """As much of an AgentSpec's `model` as the flags give."""
    key = None
    if key_secret is not None:
        secret, _, entry = key_secret.partition("/")
        if not (secret and entry):  # it may be the key itself, so it is not quoted
            raise typer.BadParameter(
                "write SECRET/KEY: a Secret in the namespace, and the key within it",
                param_hint="--key-secret",
            )
        key = {"name": secret, "key": entry}
    fields = {
        "name": name,
        "baseURL": base_url,
        "engine": engine and engine.lower(),
        "apiKeySecretRef": key,
        "contextWindow": window,
    }
    return {field: value for field, value in fields.items() if value is not None}


async def agent_fields(client: Client, agents: Sequence[str], flags: Object, name: str | None) -> Object:
    """The `agentRefs` and `agents` of the Benchmark that will be called `name`. `flags` are `spec_fields`."""
    described = {}
    for agent in dict.fromkeys(agents):
        if found := await _describe(client, agent, flags):
            described[agent] = found
    if flags and not described:
        raise typer.BadParameter(
            f"{', '.join(agents)} cannot take its {' or '.join(flags)} from flags: "
            f"use a ./FOLDER, or one of {', '.join(MODEL_PRESETS)}",
            param_hint="--agent",
        )
    fields = await client.agent_fields(
        [each for each in dict.fromkeys(agents) if each not in described], name
    )
    for own_name, spec in described.values():
        fields.setdefault("agents", []).append({"name": own_name, "spec": spec.dump()})
    return fields


async def _describe(client: Client, agent: str, flags: Object) -> tuple[str, AgentSpec] | None:
    """An agent's name and spec, unless it is an AgentSpec or needs no model."""
    if agent_folder.is_folder(agent):
        return agent_folder.name_of(Path(agent)), await agent_folder.push(
            client.connection, Path(agent), flags
        )
    if agent not in MODEL_PRESETS:
        return None
    connection = client.connection
    stored = partial(connection.kube.get, AGENT_SPECS, connection.namespace, agent)
    if not flags and await connection.retried(stored) is not None:
        return None
    if not {"name", "baseURL"} <= flags.get("model", {}).keys():
        raise typer.BadParameter(f"{agent} needs --model NAME and --base-url URL", param_hint="--agent")
    return agent, validated(AgentSpec, {"preset": agent} | flags, "the agent")
