"""From a task's files to its manifest and its bundle. Pure, but for reading the files' contents."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field

import msgspec

from rollyard.formats.task import Artifact, Collect, Placement, ProcessSettings, Service, TaskManifest
from rollyard.tasks import bundles, contents
from rollyard.tasks import tree as trees
from rollyard.tasks.errors import TaskError, Unsupported
from rollyard.tasks.harbor import config as configs
from rollyard.tasks.harbor import environments, features, joining, mcp, networks, steps, templates
from rollyard.tasks.placements import SETUP_FILES
from rollyard.tasks.recipes import Recipe, recipes_of
from rollyard.tasks.tree import Tree

MAX_MANIFEST_BYTES = 64 << 10  # it reaches the sidecar in one environment variable, which holds 128 KiB
_SEAL = "manifest.json"  # in the bundle, so that one digest covers the settings too
_PLACED = "placed"
_FOREVER = 1e9


@dataclass(frozen=True)
class Task:
    manifest: TaskManifest
    instruction: str
    bundle: Tree
    warnings: list[str]
    recipes: list[Recipe] = field(default_factory=list)  # of its environments that have no image


def read_config(files: Tree) -> tuple[configs.TaskConfig, list[str]]:
    data = trees.read(files, configs.FILE, configs.MAX_BYTES)
    if data is None:
        raise TaskError(f"{configs.FILE} is missing")
    return configs.parse(data)


def assemble(name: str, files: Tree, variables: Mapping[str, str], *, image: str | None = None) -> Task:
    """Reads a task from its files. `variables` fill the templates, and `image` wins over task.toml's."""
    config, ignored = read_config(files)
    if needs := features.unsupported(config, files):
        raise Unsupported(needs)
    config.environment.docker_image = image or config.environment.docker_image
    with configs.with_hints(ignored):
        read = _assemble_steps if config.steps else _assemble
        task = read(name, files, config, variables, list(ignored))
    manifest = networks.with_networks(task.manifest, config)
    manifest.variables = templates.variables_of(manifest)
    return _sealed(dataclasses.replace(task, manifest=manifest))


def _assemble_steps(
    name: str, files: Tree, config: configs.TaskConfig, variables: Mapping[str, str], warnings: list[str]
) -> Task:
    instruction, parts = steps.instructions(config, files), []
    for step in config.steps:
        own_config, own_files = steps.config_of(config, step), steps.files_of(config, step, files)
        if needs := features.unsupported(own_config, own_files):
            raise Unsupported({feature: f"{where}, in step {step.name}" for feature, where in needs.items()})
        try:
            part = _assemble(name, own_files, own_config, variables, warnings)
            workdir = contents.folder(files, steps.WORKDIR, f"{steps.folder_of(step)}/")
        except TaskError as error:
            raise TaskError(f"step {step.name}: {error}") from None
        parts.append((part.manifest, part.bundle | workdir))
    manifest, bundle = joining.join(config, parts)
    bundle[contents.INSTRUCTION] = trees.file(instruction.encode())
    recipes = recipes_of(config, environments.definitions(config, files, variables))
    return Task(manifest, instruction, bundle, part.warnings, recipes)


def _assemble(
    name: str, files: Tree, config: configs.TaskConfig, variables: Mapping[str, str], warnings: list[str]
) -> Task:
    instruction = contents.instruction(files)
    definitions = environments.definitions(config, files, variables)
    main, *own = (each for each in definitions if not each.service)
    bundle = {contents.INSTRUCTION: trees.file(instruction.encode())}
    for folder in ("solution", SETUP_FILES, *([] if own else ["tests"])):
        bundle |= contents.folder(files, folder)
    if not own and not trees.find(bundle, contents.TEST):
        raise TaskError(f"{contents.TEST} is missing, or .harborignore hides it")

    environment = environments.describe(config.environment, main, files, variables, warnings)
    grading = None
    if own or config.verifier.environment:
        settings = config.verifier.environment or config.environment
        grading = environments.describe(settings, own[0] if own else main, files, variables, warnings)
    for project in filter(None, (each.project for each in (main, *own))):
        bundle |= project.mounts.files
    services = environments.describe_services(definitions, warnings)
    if environment.upload:
        bundle |= contents.folder(files, environment.upload)
    if any(each.source == environments.EMPTY for each in environment.placements):
        bundle[environments.EMPTY] = trees.FOLDER

    if environment.entrypoint or not environments.is_root(config.agent.user or environment.user):
        placements = environment.placements + (grading.placements if grading else [])
        bundle = _conceal(bundle, placements)

    manifest = TaskManifest(
        name=name,
        digest="",
        environment=environment,
        agent=_phase(config.agent, mcp.header_values(config.environment, variables, warnings)),
        verifier=_phase(config.verifier, templates.resolve(config.verifier.env, variables, warnings)),
        solution_env=templates.resolve(config.solution.env, variables, warnings),
        has_solution=trees.find(bundle, contents.SOLVE) is not None,
        separate=config.verifier.separate,
        verifier_environment=grading,
        artifacts=[
            Artifact(
                source=each.source,
                destination=each.destination or None,
                exclude=each.exclude,
                service=_service(each.service, services, each.source),
            )
            for each in config.declared_artifacts()
        ],
        collect=[
            Collect(
                command=each.command,
                timeout_seconds=each.timeout_sec,
                user=_user(each.user),
                service=_service(each.service, services),
            )
            for each in config.verifier.collect
        ],
        services=services,
        hosts=main.project.hosts if main.project else {},
        metadata=config.metadata,
    )
    return Task(manifest, instruction, bundle, list(dict.fromkeys(warnings)), recipes_of(config, definitions))


def _sealed(task: Task) -> Task:
    """Checks the bundle, and gives the task its digest."""
    contents.refuse_pointers(task.bundle)
    task.bundle[_SEAL] = trees.file(_seal(task.manifest))
    bundles.check(task.bundle)
    task.manifest.digest = trees.digest(task.bundle)
    return task


def _conceal(bundle: Tree, placements: list[Placement]) -> Tree:
    """Takes placed data out of /setup_files, and points the placements at where it went.

    A copy there would show the agent what ENTRYPOINT deletes, or what its user may not read.
    """
    sources = {each.source for each in placements} - {environments.EMPTY}
    placed = {path for path in bundle if not sources.isdisjoint((path, *trees.parents(path)))}
    for each in placements:
        each.source = each.source.replace(SETUP_FILES, _PLACED, 1)
    moved = {path.replace(SETUP_FILES, _PLACED, 1): each for path, each in trees.pick(bundle, placed).items()}
    return {path: each for path, each in bundle.items() if path not in placed} | moved


def _seal(manifest: TaskManifest) -> bytes:
    """Leaves out unset fields, so that a field added in a later release changes no digest.

    HEALTHCHECK is left out too, since the digest of its Dockerfile stands for it.
    """

    def settings(value: object) -> object:
        if isinstance(value, msgspec.Struct):
            fields = zip(value.__struct_encode_fields__, msgspec.structs.astuple(value), strict=True)
            given = ((key, each) for key, each in fields if each or type(each) in (int, float))
            return {key: settings(each) for key, each in given if key != "imageHealthcheck"}
        return [settings(each) for each in value] if isinstance(value, list) else value

    try:
        data = msgspec.json.encode(settings(manifest), order="sorted")
    except UnicodeEncodeError as error:
        raise TaskError("a variable that it uses is not UTF-8") from error
    if len(data) > MAX_MANIFEST_BYTES:
        raise TaskError(
            f"its settings take {len(data) >> 10} KiB and the limit is {MAX_MANIFEST_BYTES >> 10} KiB: "
            "move long metadata or env values to a file"
        )
    return data


def _phase(settings: configs.AgentTable, env: dict[str, str]) -> ProcessSettings:
    timeout = settings.timeout_sec
    return ProcessSettings(
        timeout_seconds=timeout if timeout and timeout < _FOREVER else None,
        user=_user(settings.user),
        env=env,
    )


def _user(user: str | int | None) -> str | None:
    return None if user in (None, "") else str(user)


def _service(name: str | None, services: list[Service], path: str | None = None) -> str | None:
    """The service that a hook or an artifact names. None is the sandbox."""
    if (name := (name or "").strip()) in ("", "main"):
        return None
    if all(each.name != name or each.finishes for each in services):
        raise TaskError(
            f"{configs.FILE} names the service {name[:100]}, and no compose file keeps one running"
        )
    if path and not (path.startswith("/") and path.strip("/.")):
        raise TaskError(f"{configs.FILE}: an artifact of the service {name} needs an absolute path below /")
    return name
