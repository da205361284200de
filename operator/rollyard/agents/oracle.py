"""The task's reference solution, which shows that a task can be solved and that its grader notices."""

from rollyard.formats.agent import Launch

# An interpreter is named because published scripts often lack the run bit or a shebang on their first line.
_SOLVE = (
    "if command -v bash >/dev/null 2>&1; then exec bash /solution/solve.sh; fi; exec sh /solution/solve.sh"
)

ORACLE = Launch(command=["sh", "-c", _SOLVE], solution=True)
