"""Runs as an agent's Python starts. It imports from the agent's folder and packages, never the task's.

PYTHONPATH would do the same, but the agent's commands would inherit it.
"""

import os
import site
import sys
from pathlib import Path

sys.executable = f"{sys.prefix}/bin/rollyard-python"  # the interpreter cannot start without its loader

if folder := os.environ.get("ROLLYARD_AGENT_FOLDER"):
    beside_script = [str(Path(sys.argv[0]).parent)] if sys.argv[0].startswith(f"{folder}/") else []
    sys.path[:0] = dict.fromkeys([*beside_script, folder, f"{folder}/src"])
if packages := os.environ.get("ROLLYARD_AGENT_PACKAGES"):
    site.addsitedir(packages)
