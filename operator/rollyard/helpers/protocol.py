"""How a helper's program gets its request and gives its answer.

The answer is the pod's termination message, the one channel that needs neither logs nor the store.
"""

import os
from pathlib import Path
from typing import TypeVar

from rollyard.formats import codec
from rollyard.formats.pod import TERMINATION_LOG

T = TypeVar("T")

REQUEST_VARIABLE = "ROLLYARD_REQUEST"


def read_request(kind: type[T]) -> T:
    """The request that the operator put in this container's environment."""
    return codec.decode(os.environ[REQUEST_VARIABLE], kind, REQUEST_VARIABLE)


def write_answer(answer: codec.Message) -> None:
    """Leaves the answer for the operator, and in the log for people. It must fit in 4096 bytes."""
    data = codec.encode(answer)
    Path(TERMINATION_LOG).write_bytes(data)
    print(data.decode())
