"""rollyard tasks build"""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from rollyard.cli import options, printing
from rollyard.cli.exits import Exit
from rollyard.cli.options import Format
from rollyard.cli.progress import ProgressDisplay
from rollyard.cli.tasks import shared
from rollyard.curate.build import engines, plan
from rollyard.curate.build.plan import TaskProblem
from rollyard.curate.build.run import Builder, BuildResult, BuildStatus, build_result
from rollyard.formats.codec import Message
from rollyard.tasks import folders
from rollyard.tasks.harbor import templates
from rollyard.util.text import counted


class BuildSummary(Message, kw_only=True):
    """What `-o json` prints."""

    images: dict[str, str]  # as a Benchmark's `images` takes them
    environments: list[BuildResult]
    prebuilt: int
    refused: list[TaskProblem]
    failed: list[TaskProblem]


def command(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A task, or a folder with tasks at any depth.")
    ],
    push: Annotated[
        str | None, typer.Option(metavar="REPOSITORY", help="Push the images here, one tag for each.")
    ] = None,
    load: Annotated[
        str | None, typer.Option(metavar="COMMAND", help="Run this on an archive: 'kind load image-archive'.")
    ] = None,
    engine: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            envvar="ROLLYARD_BUILD_ENGINE",
            help="docker, podman or buildah. The default is the first that works.",
        ),
    ] = None,
    build_arg: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME[=VALUE]", help="For every build: this value, or the shell's."),
    ] = None,
    platform: Annotated[str | None, typer.Option(help="The cluster's, such as linux/amd64.")] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also build for tasks that have a Dockerfile and name an image.")
    ] = False,
    record: Annotated[bool, typer.Option(help="Write each image to its tasks' task.toml.")] = True,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, max=64, help="Builds at a time.")] = 2,
    timeout: Annotated[
        float | None,
        typer.Option(min=1, metavar="SECONDS", help="Per build. It wins over build_timeout_sec."),
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the images, and build nothing.")] = False,
    output: options.Output = Format.TEXT,
) -> None:
    """Build each distinct environment once, push or load it, and record the image in task.toml."""
    arguments = templates.named_variables(build_arg or [], os.environ, "--build-arg")
    flags = [f"--build-arg={name}={value}" for name, value in arguments.items()] + [
        f"--platform={platform}"
    ] * bool(platform)
    naming = plan.ImageNaming(push or (plan.LOADED if load else plan.UNDELIVERED), tuple(flags))
    loader = engines.split(load, "--load") if load else []
    with ProgressDisplay() as progress:
        planned = plan.make(_counted(folder, progress), naming, everything=everything)
        groups = list(planned.groups.values())
        if dry_run or not any(group.waiting for group in groups):
            done = [
                build_result(group, BuildStatus.REUSED if group.inherited else BuildStatus.PLANNED)
                for group in groups
            ]
        else:
            builder = Builder(
                engines.choose(engine), flags, bool(push), loader, record, jobs, timeout, progress.say
            )
            done = []
            for each in builder.run(groups):
                done.append(each)
                progress.say(
                    f"[{len(done)}/{len(groups)}] {each.status} {each.image}"
                    + f": {each.reason}" * bool(each.reason)
                )
    summary = BuildSummary(
        images={each.digest: each.image for each in done if each.status != BuildStatus.FAILED},
        environments=done,
        prebuilt=planned.prebuilt,
        refused=planned.refused,
        failed=planned.failed + [problem for each in done for problem in each.unrecorded],
    )
    _report(summary, output)
    if summary.images and not (push or load or dry_run):
        printing.note("The images are only in the engine's own store: for a cluster, pass --push or --load.")
    if summary.failed or len(summary.images) < len(done):
        raise typer.Exit(Exit.ERROR)


def _counted(folder: Path, progress: ProgressDisplay) -> Iterator[folders.Folder]:
    for number, task in enumerate(folders.find(folder), 1):
        progress.show(f"read {counted(number, 'task')}")
        yield task


def _report(summary: BuildSummary, output: Format) -> None:
    for label, problems in (("skipped", summary.refused), ("failed", summary.failed)):
        for line in shared.grouped(label, ((each.name, each.reason) for each in problems)):
            printing.note(line)
    replaced = [pair for each in summary.environments for pair in each.replaced.items()]
    for line in shared.grouped("docker_image changes", ((name, f"it was {old}") for name, old in replaced)):
        printing.note(line)
    if summary.prebuilt:
        printing.note(
            f"{summary.prebuilt:,} name an image already; --all builds those that have a Dockerfile"
        )
    if output == Format.JSON:
        printing.print_json(summary)
        return
    for each in summary.environments:
        print(f"{each.image}  {each.status:7}  {counted(each.tasks, 'task')}")
    counts = Counter(each.status for each in summary.environments)
    parts = "".join(f", {number:,} {status}" for status, number in counts.items())
    tasks = sum(each.tasks for each in summary.environments)
    print(f"{counted(counts.total(), 'image')} for {counted(tasks, 'task')}{parts}")
