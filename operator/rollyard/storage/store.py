"""S3, GCS and Azure behind whole URIs, with two errors: it is not there, or the store did not answer."""

import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

import obstore.exceptions
import obstore.store

from rollyard.formats import codec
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
_CLIENT_OPTIONS = ("allow_http", "allow_invalid_certificates", "connect_timeout", "proxy_url", "timeout")
_CLOUD_SCHEMES = ("s3", "gs", "az")
_PART_BYTES = 5 << 20
_REFUSALS = (
    obstore.exceptions.PermissionDeniedError,
    obstore.exceptions.UnauthenticatedError,
    obstore.exceptions.UnknownConfigurationKeyError,
)


class StoreError(RollyardError):
    """The store did not answer, or refused."""


class StoreRefused(StoreError):
    """The store said no, as to a wrong key or a missing bucket, so waiting cannot help."""


class NotFound(RollyardError):
    """There is no such object."""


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
    """`options` are obstore's configuration keys. Credentials come from them or from the environment."""

    def __init__(self, options: Mapping[str, str] | None = None) -> None:
        self._options = {key.lower(): value for key, value in (options or {}).items()}
        self._buckets: dict[str, obstore.store.ObjectStore] = {}

    async def get(self, uri: str) -> bytes:
        with self._open(uri) as (bucket, key):
            return bytes(await (await bucket.get_async(key)).bytes_async())

    async def find(self, uri: str) -> bytes | None:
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
                await bucket.head_async(key)
        except NotFound:
            return False
        return True

    async def stream(self, uri: str) -> AsyncIterator[bytes]:
        with self._open(uri) as (bucket, key):
            async for chunk in (await bucket.get_async(key)).stream(min_chunk_size=1 << 20):
                yield bytes(chunk)

    async def download(self, uri: str, path: Path) -> None:
        with path.open("wb") as file:
            async for chunk in self.stream(uri):
                file.write(chunk)

    async def put(self, uri: str, data: bytes | Path) -> None:
        with self._open(uri, writing=True) as (bucket, key):
            await bucket.put_async(key, data, chunk_size=_PART_BYTES, max_concurrency=2)

    async def put_if_absent(self, uri: str, data: bytes) -> bool:
        """False means that the key was taken, perhaps by an earlier try of this very write: read it."""
        with self._open(uri, writing=True) as (bucket, key):
            try:
                await bucket.put_async(key, data, mode="create", use_multipart=False)
            except (obstore.exceptions.AlreadyExistsError, obstore.exceptions.PreconditionError):
                return False
        return True

    async def delete(self, uri: str) -> None:
        with contextlib.suppress(NotFound), self._open(uri) as (bucket, key):
            await bucket.delete_async(key)

    async def list(self, folder: str) -> AsyncIterator[str]:
        """The URI of every object below a folder, in no promised order."""
        with contextlib.suppress(NotFound), self._open(folder) as (bucket, key):
            root = _split(folder)[0]
            async for page in bucket.list(key or None, chunk_size=1000):
                for entry in page:
                    yield f"{root}/{entry['path']}"

    async def folders(self, folder: str) -> set[str]:
        """The names of the folders directly below one."""
        with contextlib.suppress(NotFound), self._open(folder) as (bucket, key):
            listing = await bucket.list_with_delimiter_async(key or None)
            return {path.rstrip("/").rpartition("/")[2] for path in listing["common_prefixes"]}
        return set()

    @contextlib.contextmanager
    def _open(self, uri: str, *, writing: bool = False) -> Iterator[tuple[obstore.store.ObjectStore, str]]:
        root, key = _split(uri)
        try:
            if root not in self._buckets:
                self._buckets[root] = self._connect(root)
            yield self._buckets[root], key
        except FileNotFoundError as error:
            if writing:
                raise StoreRefused(f"cannot write {uri}: create its bucket first") from error
            raise NotFound(f"{uri} does not exist") from error
        except (obstore.exceptions.BaseError, ValueError) as error:
            reason = str(error).partition("\n\nDebug source")[0][:400]
            kind = StoreRefused if isinstance(error, _REFUSALS) else StoreError
            raise kind(f"cannot {'write' if writing else 'read'} {uri}: {reason}") from error

    def _connect(self, root: str) -> obstore.store.ObjectStore:
        if root == "file://":
            return obstore.store.LocalStore("/")
        config: Any = {key: value for key, value in self._options.items() if key not in _CLIENT_OPTIONS}
        client: Any = {key: value for key, value in self._options.items() if key in _CLIENT_OPTIONS}
        if config.get("endpoint", "").startswith("http://"):
            client.setdefault("allow_http", "true")
        client.setdefault("timeout", "5m")
        return obstore.store.from_url(root, config=config, client_options=client, retry_config=_RETRY)


def _split(uri: str) -> tuple[str, str]:
    scheme, _, rest = uri.partition("://")
    bucket, _, key = rest.partition("/")
    if not ((scheme in _CLOUD_SCHEMES and bucket) or (scheme == "file" and not bucket and key)):
        raise RollyardError(f"{uri!r} is not a store URI: write s3://BUCKET/..., gs://, az:// or file:///...")
    return f"{scheme}://{bucket}", key.rstrip("/")
