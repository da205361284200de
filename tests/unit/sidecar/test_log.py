import subprocess
import sys

SCRIPT = """
import logging
from rollyard.util.redaction import Redactor
from rollyard.sidecar.secrets import find_secrets, log_without_secrets

variables = {"AWS_SESSION_TOKEN": "other-key"}
variables |= {"AWS_SECRET_ACCESS_KEY": "store-key", "AWS_REGION": "us-east-1"}
log_without_secrets(Redactor(find_secrets(variables)))
logging.getLogger("rollyard.capture").info("%s in us-east-1", "other-key\\x1b[2J")
logging.getLogger("library").error("failed", exc_info=ValueError("store-key"))
"""


def test_the_log_holds_no_secret_and_no_escape_code():
    lines = subprocess.check_output([sys.executable, "-c", SCRIPT], text=True).splitlines()
    assert lines[0].endswith(" [redacted]\\x1b[2J in us-east-1")
    assert lines[2] == "ValueError: [redacted]"
