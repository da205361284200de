import subprocess
import sys

# Every rollout pays for what its sidecar loads before it knows that it needs it.
LATE = {"aiohttp", "ctypes", "email", "httpx", "pydantic", "sqlite3", "tenacity", "yaml"}


def test_the_sidecar_starts_without_what_only_some_attempts_need():
    code = "import sys, rollyard.sidecar.main; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "rollyard.sidecar.commit" in loaded
    assert not loaded & LATE
