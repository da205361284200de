"""Scripted episodes of every awkward kind, for the checks that run inside the trainers' environment."""

import os
import statistics

from rollyard.trainers.episodes import Episode, TokenRow

MODEL = os.environ["TINY_MODEL"]


def row(first, length):
    """Its middle token is a tool's, so it is masked."""
    mask = [int(place != length // 2) for place in range(length)]
    ids = list(range(first, first + 2 * length))
    return TokenRow(ids[:length], ids[length:], mask, [-0.5 * each for each in mask], 2, "stop")


# One group: three samples, one, an unscored rollout, and a 0 that never called the model.
GROUP = [
    Episode(1.0, [row(100, 3), row(200, 7), row(300, 4)]),
    Episode(0.25, [row(400, 5)]),
    Episode(None),
    Episode(0.0),
]
_SCORES = [1.0, 0.25, 0.0]
# Each row that may give a gradient, with its advantage over the scored rollouts alone.
TRAINED = [
    (each, (episode.score - statistics.mean(_SCORES)) / statistics.stdev(_SCORES))
    for episode in GROUP
    for each in episode.rows
]


def script(monkeypatch):
    """Has every RolloutSampler answer task `mixed` with GROUP, and any other with unscored rollouts."""
    asked = []

    async def stream(self, names, policy):
        asked.append((list(names), policy))
        first = int(os.environ.get("RANK", 0)) * len(names)  # the processes share the group
        for place, name in enumerate(names):
            yield place, GROUP[first + place] if name == "mixed" else Episode()

    monkeypatch.setattr("rollyard.trainers.sampler.RolloutSampler.stream", stream)
    return asked
