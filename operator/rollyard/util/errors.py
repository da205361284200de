"""The base of every error that is meant for a person."""


class RollyardError(Exception):
    """Its message names the cause and the fix; the CLI prints it without a traceback."""

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles whatever a subclass's constructor takes, so that it can leave a trainer's worker."""
        return _restore, (type(self), self.args), vars(self)


def _restore(kind: type[RollyardError], args: tuple[object, ...]) -> RollyardError:
    return kind.__new__(kind, *args)
