"""The base of every error that is meant for a person."""


class RollyardError(Exception):
    """Its message names the cause and the fix; the CLI prints it without a traceback."""
