"""YAML and JSON that people write. A key given twice is refused, and size and nesting have limits."""

import json
from pathlib import Path
from typing import Any

import yaml

from rollyard.util.errors import RollyardError
from rollyard.util.text import decode_text

MAX_BYTES = 256 << 10
MAX_DEPTH = 64
MAX_GROWTH = 1 << 20  # characters that aliases may add, each value counting one more than its text


class DocumentError(RollyardError):
    """A YAML or JSON document cannot be read, or could be read in more than one way."""


def load_document(path: Path, max_bytes: int = MAX_BYTES) -> Any:
    """Reads a .json file as JSON and any other as YAML, in UTF-8 or UTF-16."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise DocumentError(f"{path} is larger than {max_bytes >> 10:,} KiB, the limit")
        text = decode_text(data)
    except OSError as error:
        raise DocumentError(f"cannot read {path}: {error.strerror or error}") from error
    except UnicodeDecodeError as error:
        raise DocumentError(f"cannot read {path} ({error}): save it as UTF-8") from error
    return (parse_json if path.suffix.lower() == ".json" else parse_yaml)(text, str(path))


def parse_json(text: str, source: str) -> Any:
    """`source` names the document in errors."""
    try:
        value = json.loads(text, object_pairs_hook=_unique, parse_constant=_refuse_constant)
        _check_depth(value)
    except RecursionError as error:
        raise DocumentError(f"cannot read {source} as JSON: {_TOO_DEEP}") from error
    except ValueError as error:
        raise DocumentError(f"cannot read {source} as JSON: {error}") from error
    return value


def parse_yaml(text: str, source: str, *, as_text: bool = False) -> Any:
    """`source` names the document in errors. An empty one is None.

    `as_text` is for compose files: every scalar but null stays text, so `no` and `22:22` are not misread.
    """
    try:
        value = yaml.load(text, _TextLoader if as_text else _StrictLoader)
        _check_depth(value)
    except RecursionError as error:
        raise DocumentError(f"cannot read {source} as YAML: {_TOO_DEEP}") from error
    except yaml.MarkedYAMLError as error:
        problem = " ".join(filter(None, [error.context, error.problem]))
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise DocumentError(f"cannot read {source} as YAML: {line}{problem}") from error
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, TypeError) as error:
        # PyYAML lets the last four through for a value that does not fit its tag, such as `!!bool maybe`.
        raise DocumentError(f"cannot read {source} as YAML: {error}") from error
    return value


_TOO_DEEP = f"it nests deeper than {MAX_DEPTH} levels, the limit"


class _StrictLoader(yaml.SafeLoader):
    """Checks the tree of nodes as it is composed, before anything has expanded an alias."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._sizes: dict[yaml.Node, int] = {}  # with aliases expanded
        self._growth = 0

    def fetch_flow_collection_start(self, token_class: Any) -> None:
        if self.flow_level >= MAX_DEPTH:  # the scanner takes quadratic time over open brackets
            raise ValueError(_TOO_DEEP)
        super().fetch_flow_collection_start(token_class)

    def compose_node(self, parent: Any, index: Any) -> Any:
        is_alias, mark = self.check_event(yaml.AliasEvent), self.get_mark()
        node: Any = super().compose_node(parent, index)
        if is_alias:
            self._growth += self._sizes.get(node, MAX_GROWTH + 1)  # one inside its own anchor has no end
            if self._growth > MAX_GROWTH:
                problem = f"its aliases expand to more than {MAX_GROWTH >> 20} MiB, the limit"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        elif isinstance(node, yaml.ScalarNode):
            self._sizes[node] = 1 + len(node.value)
        elif isinstance(node, yaml.SequenceNode):
            self._sizes[node] = 1 + sum(self._sizes[item] for item in node.value)
        else:
            self._check_keys([key for key, _ in node.value if isinstance(key, yaml.ScalarNode)])
            self._sizes[node] = 1 + sum(self._sizes[part] for pair in node.value for part in pair)
        return node

    def _check_keys(self, keys: list[yaml.ScalarNode]) -> None:
        """Two are the same if they are spelled alike, as 1 and "1", or mean the same, as 1 and 0x1."""
        lines: dict[object, int] = {}
        for key in keys:
            forms = {
                key.value,
                self.construct_object(key) if key.tag in self.yaml_constructors else key.value,
            }
            if first := next((lines[form] for form in forms if form in lines), None):
                problem = f"the key {key.value!r} is given twice, first on line {first}: keep one"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            lines |= dict.fromkeys(forms, key.start_mark.line + 1)


class _TextLoader(_StrictLoader):
    """With Compose's two tags, which speak of the file that Harbor lays below the task's."""

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        tag = super().resolve(kind, value, implicit)  # type: ignore[no-untyped-call]
        is_text = kind is yaml.ScalarNode and not tag.endswith((":null", ":merge"))
        return self.DEFAULT_SCALAR_TAG if is_text else tag

    def compose_node(self, parent: Any, index: Any) -> Any:
        node = super().compose_node(parent, index)
        if node.tag == "!override":
            node.tag = self.resolve(type(node), node.value, (True, False))
        return node


_TextLoader.add_constructor("!reset", lambda *_: None)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!r} is given twice: keep one")
        found[key] = value
    return found


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON number")


def _check_depth(value: Any, depth: int = 1) -> None:
    if isinstance(value, dict | list | tuple):
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        for item in value.values() if isinstance(value, dict) else value:
            _check_depth(item, depth + 1)
