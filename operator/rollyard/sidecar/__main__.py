"""`python -m rollyard.sidecar`. Every rollout pays for its start and its end, so both are cut short."""

import gc
import os
import signal


def run() -> None:
    """Runs one attempt, and exits."""
    # Until there is a handler, the first process of a container would lose it.
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    gc.disable()  # importing makes many objects and no garbage
    import asyncio

    from rollyard.sidecar.main import main
    from rollyard.sidecar.paths import PodPaths

    gc.freeze()
    gc.enable()
    code = asyncio.new_event_loop().run_until_complete(main(os.environ, PodPaths()))
    os._exit(code)  # all is written, and the pod ends only after this


if __name__ == "__main__":
    run()
