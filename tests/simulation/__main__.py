"""`python -m tests.simulation FIRST [LAST]` runs those seeds, and prints each broken promise."""

import contextlib
import sys
from collections import Counter

from rollyard.controller.main import collect_rarely
from tests.simulation.scenario import simulate


def main(first, last=None):
    collect_rarely()
    outcomes, faults, failed = Counter(), Counter(), 0
    with contextlib.suppress(KeyboardInterrupt):  # the counts so far are still worth printing
        for seed in range(int(first), int(last or first) + 1):
            found = simulate(seed)
            outcomes, faults = outcomes + found.outcomes, faults + found.faults
            failed += bool(found.broken)
            for promise in found.broken:
                print(promise, flush=True)
    print(f"{outcomes.total():,} results: {dict(outcomes)}\n{faults.total():,} faults: {dict(faults)}")
    sys.exit(f"{failed} seed(s) broke a promise" if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
