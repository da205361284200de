"""The evidence on which a pass is called forged."""

from rollyard.formats.codec import Message


class Tampering(Message, kw_only=True):
    """A control that no solution can pass, and that passed."""

    control: str  # which one
    message: str  # what it showed, as a sentence
    signs: list[str] = []  # what the agent changed or left running, which led to the control
    reward: float | None = None  # what the real tests said
