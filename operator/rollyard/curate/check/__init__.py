"""Runs the oracle and nop on the cluster, and gives each task a verdict."""
