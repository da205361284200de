"""Finds the one command that was asked for, and prints errors meant for people without a traceback."""

import importlib
import io
import sys
from collections.abc import Sequence

import typer

from rollyard import __version__
from rollyard.util.errors import RollyardError
from rollyard.util.text import printable

# Each names a module that defines `command`: `rollyard tasks push` is cli/tasks/push.py.
COMMANDS = {
    "run": "Run a task set, a repository or a folder of tasks, and print the scores.",
    "status": "Show how Benchmarks and Rollouts are doing.",
    "show": "Print a rollout's verdict, its turns and the grader's output.",
    "cat": "Print result.json, or a file of the attempt that counted.",
    "report": "Score a Benchmark, as a table, JSON, CSV or one HTML page.",
    "view": "Browse runs, their reports and every rollout in a browser.",
    "export": "Write training rows as JSONL or Parquet, or a Harbor job.",
    "retry": "Run again the slots that the cluster or the model server lost.",
    "regrade": "Run new tests on a Benchmark's kept work, with no model call.",
    "gc": "List old runs in the store, and delete them.",
    "doctor": "Check a cluster, its store and an agent's model, and name each fix.",
    "tasks list": "List the tasks in a folder, and what keeps any from running.",
    "tasks push": "Write tasks to object storage as a dataset.",
    "tasks patch": "Move per-task data out of Dockerfiles, so that tasks share images.",
    "tasks build": "Build each distinct environment once.",
    "tasks solve": "Have a model write reference solutions.",
    "tasks check": "Prove on the cluster which tasks work.",
    "operator": "Run the operator.",
    "crds": "Print the CustomResourceDefinitions.",
}


def _version(asked: bool) -> None:
    if asked:
        typer.echo(f"rollyard {__version__}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(
        False, "--version", callback=_version, is_eager=True, help="Print the version."
    ),
) -> None:
    """Run coding agents in Kubernetes sandboxes, and get back graded trajectories."""


def _listed_only() -> None:
    """Stands in the help text for a command that was not asked for."""


def build(arguments: Sequence[str]) -> typer.Typer:
    """The application, with only the command that `arguments` name imported."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    tasks = typer.Typer(no_args_is_help=True, help="Read, repair, prove and publish Harbor tasks.")
    app.add_typer(tasks, name="tasks")
    for name, summary in COMMANDS.items():
        words = name.split()
        asked = list(arguments[: len(words)]) == words
        function = importlib.import_module(".".join([__package__, *words])).command if asked else _listed_only
        (tasks if len(words) == 2 else app).command(words[-1], short_help=summary)(function)
    return app


def main() -> None:
    """The `rollyard` program."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a task's name may not fit the locale
    try:
        build(sys.argv[1:])(prog_name="rollyard")
    except RollyardError as error:
        sys.exit(printable(f"rollyard: {error}", keep="\n"))  # it may quote a task, an agent or a server
