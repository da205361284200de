"""What can be wrong with a task."""

from collections.abc import Mapping

from rollyard.util.errors import RollyardError


class TaskError(RollyardError):
    """A task is bad or missing. Trying again will not help."""


class Unsupported(TaskError):
    """A valid Harbor task that needs what a rollout's pod cannot give, so it would be run wrongly."""

    def __init__(self, features: Mapping[str, str]) -> None:
        self.features = list(features)
        needs = ", ".join(f"{name} ({where})" for name, where in features.items())
        super().__init__(f"needs what Rollyard does not run: {needs}")
