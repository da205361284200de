"""The client for synchronous code. It runs `Client` on an event loop in a thread of its own.

So it also works where a loop is already running, as in a notebook, and from several threads at once.
"""

import contextlib
import functools
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from rollyard.client.batch import Batch
from rollyard.client.client import Client
from rollyard.client.connection import RETRY_FOR
from rollyard.client.groups import Group
from rollyard.client.result import ResultFields, RolloutResult
from rollyard.record.journal import Journal
from rollyard.record.samples import Sample
from rollyard.util.errors import RollyardError
from rollyard.util.loop_thread import LoopThread

P = ParamSpec("P")
T = TypeVar("T")
U = TypeVar("U")

_NOT_OPEN = "the client is not open: use it inside `with rollyard.SyncClient() as client`"


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]], wrap: Callable[[T, LoopThread], U]
) -> Callable[Concatenate[Any, P], U]:
    """An async method of the object in `_inner` as a blocking one, with its signature and its docstring."""

    @functools.wraps(method)
    def blocking(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> U:
        return wrap(self._loop.wait(lambda: method(self._inner, *args, **kwargs)), self._loop)

    return blocking


def _as_it_is(value: T, _: LoopThread) -> T:
    return value


class SyncResult(ResultFields):
    """As `rollyard.Result`, with methods that block."""

    def __init__(self, result: RolloutResult, loop: LoopThread) -> None:
        super().__init__(result.record)
        self._inner, self._loop = result, loop

    def samples(self) -> list[Sample]:  # type: ignore[override, misc]
        """The token rows of the attempt that counted. Empty unless `capture.mode` is Tokens."""
        return self._loop.wait(self._inner.samples)

    trajectory = _blocking(RolloutResult.trajectory, _as_it_is)
    read = _blocking(RolloutResult.read, _as_it_is)

    @contextlib.contextmanager
    def calls(self) -> Iterator[Journal]:
        """Every model call of the attempt that counted, whole. Use it with `with`."""
        with self._loop.portal() as portal, portal.wrap_async_context_manager(self._inner.calls()) as journal:
            yield journal


class SyncBatch:
    """As `rollyard.Batch`, with methods that block."""

    def __init__(self, batch: Batch, loop: LoopThread) -> None:
        self._batch, self._loop = batch, loop
        self.name, self.reattached = batch.name, batch.reattached

    @property
    def _inner(self) -> Batch:
        if not self._loop.is_running:
            raise RollyardError(_NOT_OPEN)
        return self._batch

    def groups(self, *, min_graded: int | None = None, grace: float = 0) -> Iterator[Group[SyncResult]]:
        """As `Batch.groups`."""
        groups = self._inner.groups(min_graded=min_graded, grace=grace)
        try:
            while (group := self._loop.wait(lambda: anext(groups, None))) is not None:
                members = tuple(SyncResult(result, self._loop) for result in group)
                yield Group(group.task, group.agent, members, group.stragglers)
        finally:
            if self._loop.is_running:  # a loop that ends closes its generators itself
                self._loop.wait(groups.aclose)

    def results(self) -> list[SyncResult]:
        """Waits for every rollout, and returns them task by task."""
        return [SyncResult(result, self._loop) for result in self._loop.wait(self._inner.results)]

    plan = _blocking(Batch.plan, _as_it_is)
    status = _blocking(Batch.status, _as_it_is)
    cancel = _blocking(Batch.cancel, _as_it_is)
    retry = _blocking(Batch.retry, _as_it_is)
    change = _blocking(Batch.change, _as_it_is)
    delete = _blocking(Batch.delete, _as_it_is)


class SyncClient:
    """As `rollyard.Client`, with methods that block. Use it with `with`."""

    def __init__(
        self,
        namespace: str | None = None,
        context: str | None = None,
        *,
        kubeconfig: str | None = None,
        retry_for: float = RETRY_FOR,
    ) -> None:
        self._client = Client(namespace, context, kubeconfig=kubeconfig, retry_for=retry_for)
        self._loop, self._stack = LoopThread(), contextlib.ExitStack()

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            portal = stack.enter_context(self._loop.running())
            stack.enter_context(portal.wrap_async_context_manager(self._client))
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def _inner(self) -> Client:
        if not self._loop.is_running:
            raise RollyardError(_NOT_OPEN)
        return self._client

    push = _blocking(Client.push, _as_it_is)
    submit = _blocking(Client.submit, SyncBatch)
    start = _blocking(Client.start, SyncBatch)
    attach = _blocking(Client.attach, SyncBatch)
    run = _blocking(Client.run, SyncResult)
    result = _blocking(Client.result, SyncResult)
