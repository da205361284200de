"""S3, GCS and Azure behind whole URIs, with three errors: not there, no answer, and a refusal."""

import contextlib
import functools
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import obstore.exceptions
import obstore.store

from rollyard.formats import codec
from rollyard.storage.options import options_for
from rollyard.storage.refusals import refusal
from rollyard.storage.shutdown import tracked, tracked_items
from rollyard.util.errors import RollyardError
from rollyard.util.retry import retry

T = TypeVar("T")

log = logging.getLogger(__name__)

# Short, because each caller knows better than the library how long an outage is worth waiting for.
_RETRY: Any = {
    "max_retries": 3,
    "retry_timeout": timedelta(seconds=25),  # a new, busy SeaweedFS can take 10 s to answer a 500
    "backoff": {"init_backoff": timedelta(milliseconds=100), "max_backoff": timedelta(seconds=2), "base": 2},
}
# obstore takes these apart from the others, and panics if one is among them.
_CLIENT_OPTIONS = frozenset(
    """allow_http allow_invalid_certificates connect_timeout default_content_type http1_only http2_only
    http2_keep_alive_interval http2_keep_alive_timeout http2_keep_alive_while_idle http2_max_frame_size
    pool_idle_timeout pool_max_idle_per_host proxy_url proxy_ca_certificate proxy_excludes randomize_addresses
    read_timeout root_certificate timeout user_agent""".split()  # noqa: SIM905
)
_ENDPOINT = re.compile(r"https?://[\w.:\[\]-]+(/[\w./~%-]*)?", re.ASCII)
_CLOUD_SCHEMES = ("s3", "gs", "az")
_PART_BYTES = 5 << 20
_SILENCE_TIMEOUT = "5m"
_RESUME_FOR = 30
_FRUITLESS_TRIES = 3  # of a download, in a row and without one more byte
_CONFLICT_RETRY_FOR = 10


class StoreError(RollyardError):
    """The store did not answer, or refused."""


class StoreRefused(StoreError):
    """The store said no, as to a wrong key or a missing bucket, so waiting cannot help."""


class _WriteConflict(StoreError):
    """S3's 409: another conditional write of the key was under way, and may have failed."""


class NotFound(RollyardError):
    """There is no such object."""


class StoredObject(NamedTuple):
    """One entry of a listing."""

    uri: str
    size: int
    modified: datetime


def is_outage(error: BaseException) -> bool:
    """Whether the same call to the store may work later."""
    return isinstance(error, StoreError) and not isinstance(error, StoreRefused)


async def through_outage(call: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Repeats a call for up to `seconds` while the store is away. A refusal is raised at once."""

    def announce(error: BaseException, count: int) -> None:
        if count == 1:
            log.warning("%s; trying again for up to %.0f s", error, seconds)

    return await retry(call, when=is_outage, seconds=seconds, announce=announce)


class Store:
    """`options` are obstore's configuration keys. `variables` stand in for the environment."""

    def __init__(
        self, options: Mapping[str, str] | None = None, variables: Mapping[str, str] | None = None
    ) -> None:
        self._options, self._variables = options or {}, os.environ if variables is None else variables
        self._buckets: dict[str, obstore.store.ObjectStore] = {}

    async def get(self, uri: str) -> bytes:
        """The whole object."""
        return b"".join([chunk async for chunk in self.stream(uri)])

    async def find(self, uri: str) -> bytes | None:
        """The whole object, or None if it is not there."""
        try:
            return await self.get(uri)
        except NotFound:
            return None

    async def load(self, uri: str, kind: type[T]) -> T | None:
        """Reads one of our JSON formats, or None if it is not there."""
        data = await self.find(uri)
        return None if data is None else codec.decode(data, kind, uri)

    async def exists(self, uri: str) -> bool:
        try:
            with self._open(uri) as (bucket, key):
                await tracked(obstore.head_async(bucket, key))
        except NotFound:
            return False
        return True

    async def stream(self, uri: str) -> AsyncIterator[bytes]:
        """The object in pieces, however long that takes. After a break it goes on from where it was."""
        response = await self._request(uri, {})
        size, version, received = response.meta["size"], response.meta["e_tag"], 0
        fruitless = 0
        while received < size:
            fruitless += 1
            try:
                with self._open(uri):
                    async for chunk in tracked_items(response.stream(min_chunk_size=1)):
                        received += len(chunk)
                        yield bytes(chunk)
                        fruitless = 0
                        if received >= size:
                            return
                raise StoreError(f"cannot read {uri}: it ended after {received:,} of {size:,} bytes")
            except StoreError as error:
                if not (version and is_outage(error)) or fruitless == _FRUITLESS_TRIES:
                    raise
            rest = {"range": {"offset": received}}
            response = await through_outage(functools.partial(self._request, uri, rest), _RESUME_FOR)
            if response.meta["e_tag"] != version:
                raise StoreError(f"cannot read {uri}: it was replaced during the download")

    async def _request(self, uri: str, options: Any) -> Any:
        with self._open(uri) as (bucket, key):
            return await tracked(obstore.get_async(bucket, key, options=options))

    async def download(self, uri: str, path: Path) -> None:
        with path.open("wb") as file:
            async for chunk in self.stream(uri):
                file.write(chunk)

    async def put(self, uri: str, data: bytes | Path) -> None:
        with self._open(uri, writing=True) as (bucket, key):
            await tracked(obstore.put_async(bucket, key, data, chunk_size=_PART_BYTES, max_concurrency=2))

    async def put_if_absent(self, uri: str, data: bytes) -> bool:
        """False means that the key holds an object, perhaps from an earlier try of this write: read it."""

        async def write() -> bool:
            with self._open(uri, writing=True) as (bucket, key):
                try:
                    await tracked(obstore.put_async(bucket, key, data, mode="create", use_multipart=False))
                    return True
                except (obstore.exceptions.AlreadyExistsError, obstore.exceptions.PreconditionError):
                    pass  # obstore raises the same for a 409 as for a 412
            if not await self.exists(uri):
                raise _WriteConflict(f"cannot write {uri}: other writes of it keep getting in the way")
            return False

        return await retry(
            write, when=lambda error: isinstance(error, _WriteConflict), seconds=_CONFLICT_RETRY_FOR
        )

    async def check_conditional_writes(self, folder: str) -> None:
        """Raises StoreRefused if `put_if_absent` would overwrite. It leaves one small object in `folder`.

        Some S3 servers accept If-None-Match and ignore it, and then two writers both think that they won.
        """
        uri = f"{folder.rstrip('/')}/.conditional-write-check"
        if await self.put_if_absent(uri, b"1") and await self.put_if_absent(uri, b"2"):
            raise StoreRefused(
                f"the store of {folder} ignores conditional writes (If-None-Match), so results and pushes "
                "could overwrite each other: upgrade it, or use another"
            )

    async def delete(self, uri: str) -> None:
        with contextlib.suppress(NotFound), self._open(uri) as (bucket, key):
            await tracked(obstore.delete_async(bucket, key))

    async def list(self, folder: str) -> AsyncIterator[str]:
        """The URI of every object below a folder, in no promised order."""
        async for each in self.objects(folder):
            yield each.uri

    async def objects(self, folder: str) -> AsyncIterator[StoredObject]:
        """As `list`, with each one's size and age."""
        with contextlib.suppress(NotFound), self._open(folder) as (bucket, key):
            root = _split(folder)[0]
            async for page in tracked_items(bucket.list(key or None, chunk_size=1000)):
                for entry in page:
                    yield StoredObject(f"{root}/{entry['path']}", entry["size"], entry["last_modified"])

    async def folders(self, folder: str) -> set[str]:
        """The names of the folders directly below one."""
        with contextlib.suppress(NotFound), self._open(folder) as (bucket, key):
            listing = await tracked(obstore.list_with_delimiter_async(bucket, key or None))
            paths = cast(Any, listing["common_prefixes"])  # emptied as it goes: there may be a million
            return {paths.pop().rstrip("/").rpartition("/")[2] for _ in range(len(paths))}
        return set()

    @contextlib.contextmanager
    def _open(self, uri: str, *, writing: bool = False) -> Iterator[tuple[obstore.store.ObjectStore, str]]:
        root, key = _split(uri)
        try:
            if root not in self._buckets:
                self._buckets[root] = self._connect(root)
            yield self._buckets[root], key
        except (obstore.exceptions.BaseError, FileNotFoundError, NotImplementedError, ValueError) as error:
            fix = refusal(error, writing=writing)
            if fix is None and isinstance(error, FileNotFoundError) and not writing:
                raise NotFound(f"{uri} does not exist") from error
            problem = f"cannot {'write' if writing else 'read'} {uri}: {_reason(error)}"
            if fix is None:
                raise StoreError(problem) from error
            raise StoreRefused(f"{problem}; {fix}" if fix else problem) from error

    def _connect(self, root: str) -> obstore.store.ObjectStore:
        if root == "file://":
            return obstore.store.LocalStore("/")
        config, client = _settings(options_for(root.partition(":")[0], self._variables, self._options))
        try:
            return obstore.store.from_url(root, config=config, client_options=client, retry_config=_RETRY)
        except (obstore.exceptions.BaseError, ValueError, NotImplementedError) as error:
            raise StoreRefused(f"cannot open {root}: {_reason(error)}; check the store's options") from error


def _settings(options: Mapping[str, str]) -> tuple[Any, Any]:
    """obstore's `config` and `client_options`. It refuses the values on which obstore would panic."""
    config, client = {}, {}
    for key, value in options.items():
        name = re.sub(r"^(aws|google|azure_storage|azure)_", "", key)
        if name in _CLIENT_OPTIONS:
            client[name] = value
            continue
        config[key] = value
        if name.startswith("endpoint") and not _ENDPOINT.fullmatch(value):
            raise StoreRefused(f"the store option {key} must be a URL, such as https://s3.example:9000")
        if name.startswith("endpoint") and value.startswith("http://"):
            client.setdefault("allow_http", "true")
        if name in ("access_key_id", "session_token", "token", "region") and not value.isprintable():
            raise StoreRefused(f"the store option {key} holds a line break or a hidden character: remove it")
    # obstore's `timeout` covers the whole body, so a large download could never finish on a slow link.
    client.setdefault("read_timeout", client.get("timeout", _SILENCE_TIMEOUT))
    return config, client | {"timeout": "365d"}


def _reason(error: Exception) -> str:
    return " ".join(str(error).partition("\n\nDebug source")[0].split())[:400]


def _split(uri: str) -> tuple[str, str]:
    scheme, _, rest = uri.partition("://")
    bucket, _, key = rest.partition("/")
    if not ((scheme in _CLOUD_SCHEMES and bucket) or (scheme == "file" and not bucket and key)):
        raise RollyardError(f"{uri!r} is not a store URI: write s3://BUCKET/..., gs://, az:// or file:///...")
    return f"{scheme}://{bucket}", key.rstrip("/")
