"""One JSON object a line."""

import logging
import sys

from pythonjsonlogger.json import JsonFormatter


def configure_logging(level: str) -> None:
    """Sends every log record to stdout as JSON."""
    handler = logging.StreamHandler(sys.stdout)
    fields = {"levelname": "level", "name": "logger"}
    handler.setFormatter(
        JsonFormatter("%(levelname)s %(name)s %(message)s", rename_fields=fields, timestamp="time")
    )
    logging.basicConfig(level=level, handlers=[handler], force=True)
    if level != "DEBUG":
        # It logs each event that it hands over, and a warning that it does not handle our signals.
        logging.getLogger("kopf").setLevel(logging.ERROR)
