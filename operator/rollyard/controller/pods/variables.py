"""Mounts the Secrets of a Rollout's `variables`, and the egress proxy's password, in `capture`."""

from collections.abc import Mapping

from rollyard.api.agent import SecretKey
from rollyard.api.rollout import RunOptions
from rollyard.controller.pods.model_secrets import mount_secrets
from rollyard.formats import pod as paths
from rollyard.formats.plan import Plan
from rollyard.kube.client import Object


def secret_keys(options: RunOptions) -> dict[str, SecretKey]:
    """By the variable's name."""
    return {each.name: each.secret_key_ref for each in options.variables or () if each.secret_key_ref}


def add_variables(spec: Object, plan: Plan, keys: Mapping[str, SecretKey]) -> None:
    """Only those that the task names."""
    files = {paths.variable_file(name): keys[name] for name in plan.secrets if name in keys}
    if plan.egress_proxy:
        files[paths.EGRESS_PASSWORD_FILE] = SecretKey(name=plan.egress_proxy.secret, key="password")
    mount_secrets(spec, files, "variables", paths.VARIABLES_DIR)
