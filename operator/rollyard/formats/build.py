"""What a build in the cluster starts from, and what it leaves in the store."""

from rollyard.formats.codec import Message

DOCKERFILE = "Dockerfile"  # in a recipe's archive
CONTEXT = "context"  # the folder beside it


class StoredRecipe(Message, kw_only=True):
    """contexts/HEX.json of a dataset: how to build the environment of that digest."""

    format_version: int = 1
    archive: str | None = None  # the digest of the bundle that holds the Dockerfile and its context
    problem: str | None = None  # why there is none
    seconds: float


class BuiltImage(Message, kw_only=True):
    """An image in the namespace's repository, with the settings that it may have from its base."""

    format_version: int = 1
    image: str  # by digest, so that moving its tag changes no rollout
    user: str | None = None
    entrypoint: list[str] = []
