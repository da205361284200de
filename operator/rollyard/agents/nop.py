"""Does nothing, which shows that a task's grader gives no reward for free."""

from rollyard.formats.agent import Launch

NOP = Launch(command=[])
