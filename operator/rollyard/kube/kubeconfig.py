"""Reads a kubeconfig as kubectl does, where the `kubernetes` package does otherwise.

The package takes the last file's current context and not the first's. It also hides a credential plugin's
prompts and errors, and ignores relative commands and `provideClusterInfo`.
"""

import asyncio
import base64
import json
import math
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import yaml
from kubernetes.aio.config import ConfigException
from kubernetes.aio.config.kube_config import FileOrData, KubeConfigLoader, KubeConfigMerger

from rollyard.util import timestamps
from rollyard.util.errors import RollyardError

_REREAD_SECONDS = 60  # a token in a file, or an OpenID one, may be replaced at any time
_EARLY_SECONDS = 10
_PLUGIN_TIMEOUT = 600  # a person may have to log in
_CLUSTER_INFO = (
    "server",
    "tls-server-name",
    "insecure-skip-tls-verify",
    "proxy-url",
    "certificate-authority-data",
)
_EXTENSION = "client.authentication.k8s.io/exec"


class LoginError(RollyardError):
    """The kubeconfig's credential plugin gave no credentials."""


class Kubeconfig(KubeConfigLoader):  # type: ignore[misc]
    """One context. `expires` is when `load_and_set` should be called again, in seconds since the epoch."""

    expires = 0.0

    def __init__(self, files: str, context: str | None) -> None:
        try:
            merged = KubeConfigMerger(files)
        except (OSError, yaml.YAMLError, AttributeError, TypeError, KeyError) as error:
            raise ConfigException(f"it is not a kubeconfig: {' '.join(str(error).split())}") from error
        current = (merged.config_files[path].get("current-context") for path in merged.paths)
        super().__init__(merged.config, context or next(filter(None, current), None), config_base_path=None)

    async def load_and_set(self, configuration: Any) -> None:
        self.expires = time.time() + _REREAD_SECONDS
        try:
            await super().load_and_set(configuration)
        except BaseException:
            self.expires = 0
            raise

    async def load_from_exec_plugin(self) -> bool:
        status = await asyncio.to_thread(self._run_plugin, self._user["exec"].value)
        if status.get("token"):
            self.token = f"Bearer {status['token']}"
        else:
            self.cert_file, self.key_file = (
                FileOrData(status, None, data_key_name=key, base64_file_content=False).as_file()
                for key in ("clientCertificateData", "clientKeyData")
            )
        lasts = (timestamps.seconds(status.get("expirationTimestamp")) or math.inf) - time.time()
        self.expires = time.time() + max(lasts - _EARLY_SECONDS, lasts / 2)
        return True

    def _run_plugin(self, plugin: dict[str, Any]) -> dict[str, str]:
        """Its prompts and errors go straight to our stderr."""
        command = plugin.get("command") or ""
        if os.sep in command:
            command = str(Path(self._get_base_path(self._user.path), command))
        interactive = (
            plugin.get("interactiveMode") != "Never" and sys.stdin is not None and sys.stdin.isatty()
        )
        if plugin.get("interactiveMode") == "Always" and not interactive:
            raise LoginError(f"the kubeconfig's credential plugin {command} needs a terminal")
        spec = {"interactive": interactive} | (
            {"cluster": self._cluster_info()} if plugin.get("provideClusterInfo") else {}
        )
        info = {"apiVersion": plugin.get("apiVersion"), "kind": "ExecCredential", "spec": spec}
        own = {each["name"]: each["value"] for each in plugin.get("env") or ()}
        try:
            done = subprocess.run(
                [command, *(plugin.get("args") or ())],
                env=os.environ | own | {"KUBERNETES_EXEC_INFO": json.dumps(info)},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                timeout=_PLUGIN_TIMEOUT,
                check=True,
            )
            status: dict[str, str] = json.loads(done.stdout)["status"]
            if status.get("token") or (status.get("clientCertificateData") and status.get("clientKeyData")):
                return status
            problem = "gave neither a token nor a certificate"
        except OSError as error:
            problem = f"cannot be run ({error.strerror}). {plugin.get('installHint') or ''}".strip()
        except subprocess.SubprocessError:
            problem = "failed: log in again, as you would for kubectl"
        except (ValueError, LookupError, TypeError, AttributeError):
            problem = "printed no ExecCredential"
        raise LoginError(f"the kubeconfig's credential plugin {command} {problem}")

    def _cluster_info(self) -> dict[str, Any]:
        cluster = self._cluster.value
        info = {key: cluster[key] for key in _CLUSTER_INFO if key in cluster}
        if file := cluster.get("certificate-authority"):
            data = Path(self._get_base_path(self._cluster.path), file).read_bytes()
            info.setdefault("certificate-authority-data", base64.b64encode(data).decode())
        extensions = {each["name"]: each["extension"] for each in cluster.get("extensions") or ()}
        return info | ({"config": extensions[_EXTENSION]} if _EXTENSION in extensions else {})
