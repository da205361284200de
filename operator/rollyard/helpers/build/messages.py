"""What the operator asks of a build pod, and what it hears back."""

from rollyard.formats.build import StoredRecipe
from rollyard.formats.codec import Message


class BuildRequest(Message, kw_only=True):
    """Which recipe to build, and where its image, its record and its log go."""

    format_version: int = 1
    digest: str
    recipe: StoredRecipe
    context: str  # the URI of the recipe's archive
    record: str
    log: str
    repository: str
    tag: str
    secret: str | None = None  # the folder where the builds' Secret is mounted
    plain_http: list[str] = []
    mirrors: dict[str, str] = {}
    store_options: dict[str, str] = {}
    store_seconds: float = 0  # to wait for a store that does not answer
    registry_seconds: float = 10  # and for a registry


class BuildAnswer(Message, kw_only=True):
    """Without an error, the image's record is in the store."""

    format_version: int = 1
    error: str | None = None
    task_at_fault: bool = False
    may_pass: bool = False
    has_log: bool = False
