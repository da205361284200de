"""Offers any dialect's tools as plain functions, which are all that chat templates know."""

from collections.abc import Iterable, Iterator

from rollyard.dialects.conversation import Node, ToolGroup, ToolSpec
from rollyard.dialects.request import Part
from rollyard.dialects.translation.bridge import ToolOrigin, Untranslatable, extras, type_of
from rollyard.dialects.values import Json, as_dict, as_text

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}
_NO_ARGUMENTS = {"type": "object", "properties": {}}


class Function:
    """One tool as the engine is offered it."""

    __slots__ = ("name", "origin", "part")

    def __init__(self, origin: ToolOrigin, described: Json) -> None:
        self.origin = origin
        self.name = function_name(origin.namespace, origin.name)
        self.part = Part.of({"type": "function", "function": {"name": self.name} | described})


def function_name(namespace: str, name: str) -> str:
    """A tool's name with its namespace, unless that is the default one."""
    return name if namespace in ("", "functions") else f"{namespace}__{name}"


def functions(tools: Iterable[Node], namespace: str = "", about: str = "") -> Iterator[Function]:
    """Flattens namespaces, whose descriptions then open those of their tools. Raises Untranslatable."""
    for tool in tools:
        rest, kind = extras(tool), type_of(tool)
        if isinstance(tool, ToolGroup):
            yield from functions(tool.tools, as_text(rest.get("name")), as_text(rest.get("description")))
        elif not isinstance(tool, ToolSpec) or rest.get("execution") == "server":
            raise Untranslatable(f"the tool {kind or 'without a type'}, which a vendor's server runs")
        elif kind == "custom" and tool.schema is None:
            origin = ToolOrigin(tool.name, namespace, kind)
            yield Function(origin, _described(_FREE_TEXT, about, tool.description, _grammar(tool)))
        elif kind in ("", "function", "custom", "tool_search"):
            origin = ToolOrigin(tool.name or kind, namespace, kind if kind == "tool_search" else "function")
            strict = {"strict": True} if rest.get("strict") is True else {}
            schema = _NO_ARGUMENTS if tool.schema is None else tool.schema
            yield Function(origin, _described(schema, about, tool.description) | strict)
        else:
            raise Untranslatable(f"the tool {kind}, whose schema only its vendor's models know")


def by_name(offered: Iterable[Function]) -> dict[str, Function]:
    """A tool that is offered again replaces itself. Raises Untranslatable if two would share a name."""
    found: dict[str, Function] = {}
    for function in offered:
        if found.get(function.name, function).origin != function.origin:
            raise Untranslatable(f"two tools that would both be named {function.name[:100]}")
        found[function.name] = function
    return found


def _described(schema: object, *paragraphs: str) -> Json:
    description = "\n\n".join(filter(None, paragraphs))
    return ({"description": description} if description else {}) | {"parameters": schema}


def _grammar(tool: ToolSpec) -> str:
    """An engine cannot enforce the grammar of one argument, so the model is told it."""
    form = as_dict(extras(tool).get("format"))
    syntax, definition = as_text(form.get("syntax")), as_text(form.get("definition"))
    return definition and f"The input must follow this {syntax} grammar:\n{definition}"
