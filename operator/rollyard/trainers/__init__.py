"""Adapters for RL trainers: `trl`, `verl` and `skyrl`, each behind the extra of its name.

`sampler` is what they share, and is the place to start for another trainer.
"""
