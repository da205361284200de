"""The task's reference solution, which shows that a task can be solved and that its grader notices."""

from rollyard.formats.agent import Launch

ORACLE = Launch(command=[], solution=True)
