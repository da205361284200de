"""Watches the calls that tests make to a judge, since tests tend to write 0 when it does not answer.

A judge's URL among the tests' variables is pointed at the gate, which then sees each reply's status. A plain
HTTP request that carries the judge's key is seen too. What the tests send over their own TLS is not.
"""

import hashlib
import re
import secrets
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from rollyard.formats.outcomes import Doubt, DoubtReason, Failure, Outcome
from rollyard.sidecar.egress.requests import ProxyRequest

_JUDGE = r"\w*(JUDGE|EVAL|LLM|OPENAI|ANTHROPIC|GEMINI|OPENROUTER)\w*"
_KEY_NAME = re.compile(rf"{_JUDGE}_(KEY|TOKEN)")
_URL_NAME = re.compile(rf"{_JUDGE}_(URL|BASE|ENDPOINT)")
_ANY_URL_NAME = re.compile(r"\w*(BASE_URL|API_BASE|API_URL|ENDPOINT)")
# The variables that each maker's client reads for its URL, and where it goes without them.
_DEFAULT_URLS = {
    "OPENAI_API_KEY": (("OPENAI_BASE_URL", "OPENAI_API_BASE"), "https://api.openai.com/v1"),
    "ANTHROPIC_API_KEY": (("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), "https://api.anthropic.com"),
}
_ABOUT_THE_REQUEST = (400, 413, 422)
_SPENT = re.compile(rb"credit|budget|quota|billing|balance", re.IGNORECASE)
_REPLY_BYTES = 4096
_MAX_CALLS = 10_000


@dataclass
class JudgeCall:
    """One request, and the start of its reply."""

    host: str
    sent: "hashlib._Hash"
    reply: bytes = b""
    problem: str = "gave no answer"

    def heard(self, data: bytes) -> None:
        self.reply = (self.reply + data[:_REPLY_BYTES])[:_REPLY_BYTES]

    @property
    def status(self) -> int | None:
        found = re.match(rb"(?:HTTP/1\.1 100.*?\r\n\r\n)?HTTP/\d\.\d ([2-5]\d\d|101)", self.reply, re.DOTALL)
        return int(found[1]) if found else None

    @property
    def failed(self) -> bool:
        return (self.status or 500) >= 400

    def __str__(self) -> str:
        said = " ".join(self.reply.partition(b"\r\n\r\n")[2].decode(errors="replace").split())
        said = "" if "\ufffd" in said else said  # it is compressed
        return f"the judge at {self.host} " + (
            f"answered {self.status} {said}".strip() if self.status else self.problem
        )


@dataclass
class JudgeWatch:
    """The judge of one run of the tests."""

    keys: list[bytes]
    env: dict[str, str] = field(default_factory=dict)  # the tests' variables that now lead to the gate
    relays: dict[str, str] = field(default_factory=dict)
    calls: list[JudgeCall] = field(default_factory=list)
    unreachable: str | None = None  # a host that the tests could not open a tunnel to
    tunnels: int = 0

    def begin(self, request: ProxyRequest) -> JudgeCall | None:
        """None for a request that is not known to be for the judge."""
        self.tunnels += not request.head
        if not (request.relayed or any(key in request.head for key in self.keys)):
            return None
        line = request.head.partition(b"\r\n")[0]
        self.calls.append(JudgeCall(request.authority, hashlib.sha256(request.authority.encode() + line)))
        del self.calls[:-_MAX_CALLS]
        return self.calls[-1]

    def finding(self, *, may_be_provoked: bool = False) -> Failure | Doubt | None:
        """A request counts by its last try. The reward is never looked at, which would bias the mean.

        `may_be_provoked`: something of the agent's ran beside the tests, and could have sent the requests.
        """
        last_tries = {call.sent.digest(): call for call in self.calls}.values()
        failed = [call for call in last_tries if call.failed]
        down = [call for call in failed if call.status not in _ABOUT_THE_REQUEST or _SPENT.search(call.reply)]
        if down and self.calls[-1].failed and not may_be_provoked:
            message = f"the tests' reward is not counted, since {down[-1]}"
            return Failure(outcome=Outcome.GRADER_FAILED, message=message)
        if failed:
            seen = f"{len(failed)} of the tests' {len(last_tries)} requests failed for good: {failed[-1]}"
        elif self.unreachable and not self.calls:
            seen = f"the tests have a judge's key, and could not reach {self.unreachable}"
        else:
            return None
        return Doubt(reason=DoubtReason.JUDGE_FAILED, message=f"read grader.log, and check the judge; {seen}")


def watch(
    env: Mapping[str, str], secret_values: Collection[str], gate_url: str, is_local: Callable[[str], bool]
) -> JudgeWatch | None:
    """None if the tests' variables hold no Secret, and none is named as a judge's key or URL."""
    keys = [each for each in secret_values if each and any(each in value for value in env.values())]
    keys += [value for name, value in env.items() if value and _KEY_NAME.fullmatch(name)]
    urls = {
        name: value
        for name, value in env.items()
        if _URL_NAME.fullmatch(name) or (keys and _ANY_URL_NAME.fullmatch(name))
    }
    if not any(urls.values()):
        urls |= {names[0]: url for key, (names, url) in _DEFAULT_URLS.items() if env.get(key)}
    found = JudgeWatch([key.encode(errors="replace") for key in keys])
    for name, value in urls.items():
        origin = re.match(r"https?://[^/?#@\s]+(?=[/?]|$)", value)
        if origin and not is_local(_host_of(origin[0])):
            found.relays[prefix := f"judge-{secrets.token_hex(8)}"] = origin[0]
            found.env[name] = f"{gate_url}/{prefix}{value[origin.end() :]}"
    return found if keys or found.relays else None


def _host_of(origin: str) -> str:
    try:
        return urlsplit(origin).hostname or ""
    except ValueError:
        return ""
