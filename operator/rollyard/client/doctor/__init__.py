"""Checks of a cluster, its store and an agent's model, each of which names its fix."""
