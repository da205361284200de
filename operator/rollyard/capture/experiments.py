"""Builds the requests of the proxy's experiments from what the server has accepted, and bounds their cost."""

import dataclasses
import re

from rollyard.capture import limits
from rollyard.capture.blame import Probe
from rollyard.capture.outgoing import Completion, Outgoing
from rollyard.dialects.harmless import small_request
from rollyard.dialects.request import Request

_SHORT_REPLY = 16  # tokens
_PADDING = 1.1  # servers measure a request in their own ways, so the text is a little longer
_BYTES_A_TOKEN = 4
_IMAGE = re.compile(rb'"type"\s*:\s*"(?:image|image_url|input_image|computer_screenshot)"')
_BASE64 = re.compile(rb"[A-Za-z0-9+/\\]{256,}")
_CONTENT_TOO_LARGE = 413


class Experiments:
    """One attempt's accepted requests, and what is left of its allowance for experiments."""

    def __init__(self, context_window: int | None) -> None:
        self._window = context_window
        self._baseline: Outgoing | None = None
        self._last: Outgoing | None = None
        self._bytes_a_token: float = _BYTES_A_TOKEN
        self._largest = 0
        self._setups: set[tuple[int, int]] = set()
        self._count = self._tokens = 0

    @property
    def has_accepted(self) -> bool:
        return self._last is not None

    @property
    def share_left(self) -> float:
        return 1 - max(self._count / limits.EXPERIMENTS, self._tokens / limits.EXPERIMENT_TOKENS)

    def accepted(self, call: Outgoing, reply: Completion) -> None:
        size = call.request.size
        self._baseline = self._baseline or _small(call)
        self._last, self._largest = call, max(self._largest, size)
        self._bytes_a_token = (
            size / reply.ending.input_tokens if reply.ending.input_tokens else _BYTES_A_TOKEN
        )
        self._setups.add(_setup(call))

    def charge(self, call: Outgoing, reply: Completion | None, *, refused: bool) -> None:
        """A request that reported no usage is charged by its size, unless it was refused unread."""
        self._count += 1
        if reply:
            self._setups.add(_setup(call))
        guess = 0 if refused else call.request.size // _BYTES_A_TOKEN
        sent, written = (reply.ending.input_tokens, reply.ending.output_tokens) if reply else (None, None)
        self._tokens += (sent or guess) + (written or (len(reply.data) // _BYTES_A_TOKEN if reply else 0))

    def leaves_room(self, call: Outgoing) -> bool:
        """Whether its tools and its output limit are known not to fill the context by themselves."""
        tools, output = _setup(call)
        return any(
            tools <= known_tools and output <= known_output for known_tools, known_output in self._setups
        )

    def fits(self, call: Outgoing) -> bool | None:
        """Whether the request fits the context, or None if its size does not tell."""
        size = call.request.size
        if size <= self._largest:
            return True
        if self._window is None or has_image(call.request):
            return None
        share = size / self._bytes_a_token / self._window
        return True if share < 0.8 else False if share > 1.2 else None

    def requests(self, probe: Probe, call: Outgoing, bare: Outgoing, status: int | None) -> list[Outgoing]:
        """The experiment on `call`, which met `status`, as requests to send until one is not refused.

        `bare` is a request with no field of the agent's, which stands in until the server accepts one.
        """
        if probe is Probe.PADDED:
            size = call.request.size if status == _CONTENT_TOO_LARGE else _text_size(call.request)
            return [_small(call, int(size * _PADDING))]
        if probe in (Probe.SMALL, Probe.IMAGE):
            return [_small(call, image=probe is Probe.IMAGE)]
        # The output limit is not in question here, so it is cut. Reasoning models may refuse that.
        known = (self._last if probe is Probe.ACCEPTED else self._baseline) or _small(bare)
        name, _ = known.output_limit or (known.dialect.output_limits[0], None)
        return [dataclasses.replace(known, overrides=known.overrides | {name: _SHORT_REPLY}), known]


def has_image(request: Request) -> bool:
    """Whether some message holds an image. Inside a string, the quotes of the pattern would be escaped."""
    return any(_IMAGE.search(part.data) for part in request.history or ())


def _small(call: Outgoing, size: int = 0, *, image: bool = False) -> Outgoing:
    return dataclasses.replace(call, request=small_request(call.dialect, call.request, size, image=image))


def _setup(call: Outgoing) -> tuple[int, int]:
    tools, limit = call.request.fields.get("tools"), call.output_limit
    return len(tools.data) if tools else 0, limit[1] if limit else 0


def _text_size(request: Request) -> int:
    """Without its images, which take far fewer tokens than their bytes would as text."""
    images = [part.data for part in request.history or () if _IMAGE.search(part.data)]
    return request.size - sum(run.end() - run.start() for data in images for run in _BASE64.finditer(data))
