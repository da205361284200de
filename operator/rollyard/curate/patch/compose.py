"""What a compose file keeps `tasks patch` from doing."""

from rollyard.curate.patch.copies import CannotMove, Move
from rollyard.tasks.compose import settings
from rollyard.tasks.compose.project import Project
from rollyard.tasks.compose.schema import MAIN
from rollyard.tasks.dockerfile import build_context
from rollyard.tasks.errors import TaskError
from rollyard.tasks.harbor.environments import definitions, is_within
from rollyard.tasks.task import read_config
from rollyard.tasks.tree import Tree


def sets_up_main(project: Project, task: Tree) -> bool:
    """Whether the file has a say in where `main` works or in how it is built, or shares its image."""
    main, build = project.file.services[MAIN], project.sources[MAIN].build
    others = (source for name, source in project.sources.items() if name != MAIN)
    shared = any(
        each.like == MAIN or (build and each.build and each.build.source == build.source) for each in others
    )
    return bool(main.working_dir or main.entrypoint or shared) or not _has_usual_build(project, task)


def check_moves(project: Project, task: Tree, moves: list[Move]) -> None:
    """Moved data is put in the sandbox alone, and only once its volumes are mounted."""
    if not _has_usual_build(project, task):
        raise CannotMove("its compose file builds main from other files, or with arguments")
    for target in (mount.target for mount in project.mounts.by_service[MAIN]):
        if any(is_within(move.destination, target) or is_within(target, move.destination) for move in moves):
            raise CannotMove(f"its compose file mounts {target}, where the data would go")


def reads_the_same(before: Tree, after: Tree) -> bool:
    """Whether the services, their images and the mounts are as they were."""
    try:
        return _what_it_reads(before) == _what_it_reads(after)
    except TaskError:
        return False


def _has_usual_build(project: Project, task: Tree) -> bool:
    return project.sources[MAIN].build == build_context.read(task, "environment")


def _what_it_reads(task: Tree) -> object:
    found = definitions(read_config(task)[0], task)
    if not (project := found[0].project):
        return None
    images = [each.build and each.build.digest for each in found if each.service]
    return project.services, project.mounts, images, settings.environment(project.file, MAIN, task)
