"""Rollyard runs coding agents in Kubernetes sandboxes and returns graded trajectories."""

import importlib

__version__ = "0.1.0"

# Loaded on first use: the sidecar imports this package once per rollout, and needs none of them.
# __init__.pyi lists the same names for type checkers.
_PUBLIC = {
    "AgentSpec": "api.agent",
    "Batch": "client.batch",
    "BatchFailed": "client.batch",
    "Client": "client.client",
    "DatasetTask": "api.rollout",
    "Deleted": "client.tracker",
    "Group": "client.groups",
    "InlineTask": "api.rollout",
    "NameTaken": "client.specs",
    "Result": "client.result:RolloutResult",
    "RollyardError": "util.errors",
    "SyncBatch": "client.sync",
    "SyncClient": "client.sync",
    "SyncResult": "client.sync",
}


def __getattr__(name: str) -> object:
    if name not in _PUBLIC:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, _, own_name = _PUBLIC[name].partition(":")
    return getattr(importlib.import_module(f"{__name__}.{module}"), own_name or name)
