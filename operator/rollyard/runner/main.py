"""The first process of a sandbox or a grader. Arguments: the sidecar's socket, and seconds to wait for it."""

import contextlib
import os
import signal
import sys

from rollyard.runner import kernel, processes, protocol
from rollyard.runner.channel import Channel, Closed
from rollyard.runner.jobs import Jobs
from rollyard.runner.verbs import Verbs, answer


def main() -> int:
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
