"""rollyard regrade"""

from typing import Annotated

import typer

from rollyard.api.benchmark import BenchmarkSpec
from rollyard.cli import launch, options, printing, task_source
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.follow import Detach, MinGraded, check_can_judge, follow, print_benchmark
from rollyard.cli.tasks import shared
from rollyard.client import specs, targets
from rollyard.client.client import PARALLELISM, Client
from rollyard.client.tracker import has_ended
from rollyard.kube.client import Object
from rollyard.ledger.slots import Ledger
from rollyard.util.errors import RollyardError


def command(
    source: Annotated[str, typer.Argument(metavar="benchmark/NAME", help="A run with --keep-workspace.")],
    tasks: Annotated[list[str], typer.Argument(help="The tasks with their new tests, as for `run`.")],
    name: Annotated[str | None, typer.Option(help="The new Benchmark's name.")] = None,
    parallelism: launch.Parallelism = None,
    min_graded: MinGraded = None,
    detach: Detach = False,
    registry: launch.Registry = None,
    git_secret: launch.GitSecret = None,
    include: launch.Include = None,
    exclude: launch.Exclude = None,
    env: shared.Env = None,
    secret: launch.Secret = None,
    require_file: launch.RequireFile = None,
    isolation: launch.Isolation = None,
    tag: launch.Tag = None,
    template: launch.Template = None,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Run new tests on a Benchmark's kept work, as a new Benchmark, and list the scores that changed.

    No agent runs, and the earlier results stay as they are. Options that you leave out are the source's.
    """
    check_can_judge(min_graded, detach=detach)
    if name is not None:
        targets.check_name(name)
    select = launch.selection(include, exclude, None)
    variables = shared.variables(env)
    given = launch.run_options(
        template, require_files=require_file, isolation=isolation, tags=tag or (), secrets=secret or ()
    )

    async def regrade() -> int:
        async with Client(namespace, context) as client:
            earlier, fields = await _inherit(client, source, given)
            rollout = fields["template"]["spec"]
            request = task_source.TaskRequest(
                tasks, select, variables, registry, git_secret, launch.variable_names(rollout)
            )
            chosen = await task_source.choose(client.connection, request)
            fields["template"]["spec"] = launch.with_variables(rollout, chosen.variables)
            fields["template"]["spec"]["tags"] |= chosen.tags
            fields |= chosen.fields | {"parallelism": parallelism or PARALLELISM}
            spec = specs.validated(BenchmarkSpec, fields, "the regrade").dump()
            batch = await client.start(spec, name or specs.generated_name(earlier))
            verb = "Reattached to" if batch.reattached else "Started"
            printing.note(f"{verb} benchmark/{batch.name}, a regrade of {earlier}")
            if detach:
                print_benchmark(await batch.resource(), output)
                return Exit.OK
            return await follow(batch, output, min_graded, context)

    raise typer.Exit(run_command(regrade()))


async def _inherit(client: Client, source: str, given: Object) -> tuple[str, Object]:
    """The source's name, and the fields of a spec that come from it, with the `given` options on top."""
    target = await targets.resolve(client.connection, source, "benchmark")
    if target.kind != "benchmark":
        raise typer.BadParameter("only a Benchmark can be regraded here: a Rollout has spec.regrade")
    plan = (await Ledger.open(target.store, target.uri)).plan
    if target.resource and not has_ended(target.resource):
        raise RollyardError(f"benchmark/{plan.name} is still running: wait for it, or cancel it")
    spec = target.resource["spec"] if target.resource else {}
    rollout = (plan.template or {}) | {"tags": plan.tags} | spec.get("template", {}).get("spec", {})
    if not rollout.get("grading", {}).get("keepWorkspace"):
        raise RollyardError(
            f"benchmark/{plan.name} did not keep its agents' work: run it again with --keep-workspace"
        )
    rollout = launch.with_variables(rollout, given.pop("variables", ()))
    for key, value in given.items():
        rollout[key] = rollout.get(key, {}) | value if isinstance(value, dict) else value
    return plan.name, {
        "regrade": {"source": target.uri},
        "agents": [{"name": agent.name, "spec": agent.spec} for agent in plan.agents],
        "rolloutsPerTask": plan.rollouts_per_task,
        "images": spec.get("images"),
        "template": {"spec": rollout},
        "haltAfter": 0,  # a run of rollouts that cannot be regraded says nothing of the next
    }
