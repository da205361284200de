"""A client of image registries, with the logins of a Docker config file."""

import asyncio
import base64
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.request import parse_http_list, parse_keqv_list

import aiohttp
from yarl import URL

from rollyard.util.documents import parse_json
from rollyard.util.errors import RollyardError
from rollyard.util.retry import retry

DOCKER_HUB = "docker.io"

_TRIES = 3
_RETRY_SECONDS = 10
_TOKEN_SECONDS = 45  # a registry's tokens last at least a minute


class RegistryFault(RollyardError):
    """A registry does not answer, or refuses our login. `passing` says that a later try may work."""

    def __init__(self, message: str, *, passing: bool) -> None:
        super().__init__(message)
        self.passing = passing


def may_pass(error: BaseException) -> bool:
    """Whether a later try may work."""
    return isinstance(error, RegistryFault) and error.passing


class Repository(NamedTuple):
    """HOST/PATH."""

    host: str
    path: str

    @classmethod
    def parse(cls, text: str) -> "Repository":
        host, _, path = text.partition("/")
        return cls(host, path)

    def __str__(self) -> str:
        return f"{self.host}/{self.path}"


def read_logins(text: str) -> dict[str, str]:
    """By host, the Authorization header for each entry of a .dockerconfigjson."""
    logins = {}
    try:
        for name, entry in parse_json(text, ".dockerconfigjson")["auths"].items():
            host = re.sub(r"^\w+://", "", name).partition("/")[0]
            login = (
                entry.get("auth")
                or base64.b64encode("{username}:{password}".format(**entry).encode()).decode()
            )
            logins[DOCKER_HUB if host.endswith(f".{DOCKER_HUB}") else host] = f"Basic {login}"
    except (LookupError, TypeError, AttributeError) as error:
        raise RegistryFault(
            "the builds' Secret has no login: make it with `kubectl create secret docker-registry`",
            passing=False,
        ) from error
    return logins


class Registries:
    """Signs each request as its registry asks, with a token for that one repository where it gives tokens."""

    def __init__(
        self, session: aiohttp.ClientSession, logins: Mapping[str, str], plain_http: Sequence[str]
    ) -> None:
        self._session, self._logins, self._plain_http = session, logins, plain_http
        self._challenges: dict[str, str] = {}
        self._tokens: dict[tuple[Repository, bool], tuple[float, str]] = {}

    def url(self, repository: Repository, rest: str) -> URL:
        """Of something in a repository, such as manifests/TAG."""
        return self._root(repository.host) / repository.path / rest

    async def request(
        self,
        method: str,
        repository: Repository,
        url: URL,
        *,
        push: bool = False,
        headers: Mapping[str, str] | None = None,
        data: Any = None,
    ) -> aiohttp.ClientResponse:
        """The caller releases the response. A broken connection is tried again, unless `data` is a stream."""
        send = functools.partial(self._send, method, repository, url, push, headers, data)
        tries = _TRIES if data is None or isinstance(data, bytes) else 1
        return await retry(send, when=may_pass, seconds=_RETRY_SECONDS, tries=tries)

    async def _send(
        self,
        method: str,
        repository: Repository,
        url: URL,
        push: bool,
        headers: Mapping[str, str] | None,
        data: Any,
    ) -> aiohttp.ClientResponse:
        """The login goes only to the repository's own host."""
        try:
            own = url.origin() == self._root(repository.host).origin()
            signed = {**(headers or {}), **(await self._sign(repository, push) if own else {})}
            reads = method in ("GET", "HEAD")
            return await self._session.request(method, url, headers=signed, data=data, allow_redirects=reads)
        except aiohttp.ClientSSLError as error:
            fix = "put its authority in the builds' Secret as ca.crt, or list it in builds.plainHTTP"
            raise RegistryFault(
                f"no TLS with the registry {repository.host} ({error}): {fix}", passing=False
            ) from error
        except (aiohttp.ClientError, TimeoutError) as error:
            raise RegistryFault(
                f"the registry {repository.host} does not answer ({str(error) or 'timed out'}): check that "
                "it is up and, if its address is private, that builds.extraEgress lists it",
                passing=True,
            ) from error

    def _root(self, host: str) -> URL:
        scheme = "http" if host in self._plain_http else "https"
        return URL(f"{scheme}://{'registry-1.docker.io' if host == DOCKER_HUB else host}/v2/")

    async def _sign(self, repository: Repository, push: bool) -> dict[str, str]:
        host, now = repository.host, asyncio.get_running_loop().time()
        if host not in self._challenges:
            async with self._session.get(self._root(host)) as response:
                if response.status >= 500:
                    response.raise_for_status()
                self._challenges[host] = response.headers.get("WWW-Authenticate", "")
        login = {"Authorization": self._logins[host]} if host in self._logins else {}
        scheme, _, parameters = self._challenges[host].partition(" ")
        if scheme.lower() != "bearer":
            return login
        if self._tokens.get((repository, push), (0, ""))[0] <= now:
            asked = parse_keqv_list(parse_http_list(parameters))
            scope = f"repository:{repository.path}:pull{',push' * push}"
            query = {"service": asked.get("service", host), "scope": scope}
            async with self._session.get(
                asked.get("realm", ""), params=query, headers=login, auto_decompress=True
            ) as response:
                check(response.status, repository)
                answer = await response.json(content_type=None)
            self._tokens[repository, push] = (
                now + _TOKEN_SECONDS,
                answer.get("token") or answer["access_token"],
            )
        return {"Authorization": f"Bearer {self._tokens[repository, push][1]}"}


def check(status: int, repository: Repository) -> None:
    """Raises RegistryFault for a status that is an error."""
    if status < 400:
        return
    passing = status >= 500 or status == 429
    fix = "create that repository, or correct builds.repository"
    if passing:
        fix = "check the registry's own log"
    elif status in (401, 403):
        fix = "give builds.secretName a login that may use it"
    raise RegistryFault(f"the registry answers {status} for {repository}: {fix}", passing=passing)
