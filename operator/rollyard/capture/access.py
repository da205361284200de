"""How a request gets to the model server and is let in: its headers, a proxy, and whom to trust."""

import ssl
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from rollyard.formats.capture import ModelConfig

# Azure takes a key in `api-key`, and only an Entra token as a bearer.
_AZURE_HOSTS = tuple(
    f".{service}.azure.{domain}"
    for service in ("openai", "cognitiveservices", "services.ai", "inference.ai")
    for domain in ("com", "us", "cn")
)
_TOKEN_START = "eyJ"  # of every JWT


@dataclass(frozen=True)
class ModelSecrets:
    """What the pod's Secrets and ConfigMaps hold for the model."""

    key: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    proxy_auth: str = ""  # USER:PASSWORD
    trust: ssl.SSLContext | None = None

    def hidden(self) -> list[str]:
        """Each in the forms in which a server might echo it, as a token without its `Bearer`."""
        values = [self.key, *self.headers.values(), self.proxy_auth, _base64(self.proxy_auth)]
        tokens = [value.rpartition(" ")[2] for value in self.headers.values()]
        return list(filter(None, dict.fromkeys([*values, *tokens, self.proxy_auth.partition(":")[2]])))


def access_headers(model: ModelConfig, secrets: ModelSecrets, dialects_own: str | None) -> dict[str, str]:
    """The key and the spec's headers. `dialects_own` is the header in which the dialect carries a key."""
    keyed = {
        name: f"Bearer {secrets.key}" if name.lower() == "authorization" else secrets.key
        for name in (_key_headers(model, secrets.key, dialects_own) if secrets.key else ())
    }
    return laid_over(keyed, model.headers | secrets.headers)


def laid_over(under: dict[str, str], over: dict[str, str]) -> dict[str, str]:
    """Two sets of headers as one, whatever the case of their names."""
    names = set(map(str.lower, over))
    return {name: value for name, value in under.items() if name.lower() not in names} | over


def _key_headers(model: ModelConfig, key: str, dialects_own: str | None) -> list[str]:
    if model.key_header:
        return [model.key_header]
    if dialects_own:
        return [dialects_own] if model.engine == "anthropic" else [dialects_own, "Authorization"]
    at_azure = (urlsplit(model.base_url).hostname or "").endswith(_AZURE_HOSTS)
    return ["api-key" if at_azure and not key.startswith(_TOKEN_START) else "Authorization"]


def _base64(text: str) -> str:
    return b64encode(text.encode()).decode()
