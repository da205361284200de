"""The first process of a sandbox or a grader. Arguments: the sidecar's socket, and seconds to wait for it.

With `--beside` after them it runs in the background of a service. With `--seed SOURCE VOLUME...` it only
fills volumes.
"""

import contextlib
import os
import signal
import sys

from rollyard.runner import kernel, processes, protocol, seeding
from rollyard.runner.channel import Channel, Closed
from rollyard.runner.jobs import Jobs
from rollyard.runner.verbs import Verbs, answer


def main() -> int:
    if sys.argv[3:4] == ["--seed"]:
        for source, volume in zip(sys.argv[4::2], sys.argv[5::2], strict=True):
            seeding.seed(source, volume)
        return 0
    if sys.argv[3:] == ["--beside"]:
        _leave_in_background()
    env = kernel.image_environment()
    kernel.rename()
    kernel.harden()
    # A pod that is deleted this early should not sit out its grace period. No agent exists yet.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    try:
        channel = Channel(sys.argv[1], float(sys.argv[2]))
    except (TimeoutError, ConnectionRefusedError) as error:
        print(f"rollyard: {error}", file=sys.stderr)
        return 1
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    jobs = Jobs(channel)
    verbs = Verbs(channel, jobs, env)
    with contextlib.suppress(Closed):
        while True:
            jobs.serve_until_request()
            channel.send(protocol.REPLY, protocol.encode(answer(verbs, channel.receive()[1])))
    processes.kill_all()
    os._exit(0)  # the pod ends only after this, and the interpreter has nothing to tidy


def _leave_in_background() -> None:
    """Ends the hook that started it, and returns in a new process for each time that the sidecar calls."""
    if os.fork():
        os._exit(0)
    os.setsid()
    for descriptor in (0, 1, 2):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    while child := os.fork():
        if os.waitpid(child, 0)[1]:
            os._exit(1)
