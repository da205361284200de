"""rollyard run"""

import sys
from typing import Annotated

import typer
import yaml

from rollyard.api.benchmark import BenchmarkSpec
from rollyard.api.names import API_VERSION
from rollyard.cli import agent_flags, launch, options, printing, task_source
from rollyard.cli.doctor import check_before_run
from rollyard.cli.exits import Exit, run_command
from rollyard.cli.follow import Detach, MinGraded, check_can_judge, follow, print_benchmark
from rollyard.cli.tasks import shared
from rollyard.client import specs, targets
from rollyard.client.client import PARALLELISM, Client
from rollyard.client.tracker import has_ended
from rollyard.kube.client import Object

# Typer's names for the options that make a spec, which a copy takes from its original.
_SPEC_OPTIONS = (
    "tasks", "agent", "rollouts_per_task", "include", "exclude", "limit", "env", "secret",
    "agent_timeout", "require_file", "isolation", "tag", "template", "registry", "git_secret",
    "model", "base_url", "engine", "key_secret", "context_window",
    "agent_arg", "prompt_template", "keep_workspace",
)  # fmt: skip


def command(
    invocation: typer.Context,
    tasks: Annotated[
        list[str] | None,
        typer.Argument(help="NAME[@VERSION], git+URL[@REF][#PATH], folders of tasks, or a dataset's URI."),
    ] = None,
    agent: Annotated[
        list[str] | None,
        typer.Option(
            "--agent",
            "-a",
            help="An AgentSpec, a preset with --model, a ./FOLDER, oracle or nop. Repeatable.",
        ),
    ] = None,
    rollouts_per_task: Annotated[
        int | None, typer.Option("--rollouts-per-task", "-k", min=1, help="For each agent. The default is 1.")
    ] = None,
    name: Annotated[
        str | None,
        typer.Option(help="The Benchmark's name. If it exists and runs the same things, reattach to it."),
    ] = None,
    original: Annotated[
        str | None,
        typer.Option("--from", metavar="benchmark/NAME", help="Run a fresh copy of this Benchmark."),
    ] = None,
    parallelism: launch.Parallelism = None,
    min_graded: MinGraded = None,
    detach: Detach = False,
    print_only: Annotated[
        bool,
        typer.Option("--print", help="Print the Benchmark and do not start it. Its tasks are still pushed."),
    ] = False,
    no_checks: Annotated[
        bool, typer.Option("--no-checks", help="Skip the quick checks of the cluster and the agents.")
    ] = False,
    model: agent_flags.ModelName = None,
    base_url: agent_flags.BaseUrl = None,
    engine: agent_flags.EngineName = None,
    key_secret: agent_flags.KeySecret = None,
    context_window: agent_flags.ContextWindow = None,
    agent_arg: agent_flags.AgentArg = None,
    prompt_template: agent_flags.PromptTemplate = None,
    registry: launch.Registry = None,
    git_secret: launch.GitSecret = None,
    include: launch.Include = None,
    exclude: launch.Exclude = None,
    limit: launch.Limit = None,
    env: shared.Env = None,
    no_host_env: shared.NoHostEnv = False,
    secret: launch.Secret = None,
    agent_timeout: launch.AgentTimeout = None,
    require_file: launch.RequireFile = None,
    isolation: launch.Isolation = None,
    keep_workspace: launch.KeepWorkspace = False,
    tag: launch.Tag = None,
    template: launch.Template = None,
    output: options.Output = options.Format.TEXT,
    namespace: options.Namespace = None,
    context: options.Context = None,
) -> None:
    """Run tasks as a Benchmark, show its progress and print the scores.

    Ctrl-C only detaches. It exits with 3 if the Benchmark did not succeed, and with 4 below --min-graded.
    """
    if original and (clashing := [key for key in _SPEC_OPTIONS if invocation.params[key]]):
        raise typer.BadParameter(
            f"a copy keeps its original's {clashing[0].replace('_', '-')}", param_hint="--from"
        )
    if not original and not (tasks and agent):
        raise typer.BadParameter("give TASKS and --agent NAME, or --from benchmark/NAME")
    if print_only and (detach or min_graded):
        raise typer.BadParameter(
            "it starts nothing, so leave out --detach and --min-graded", param_hint="--print"
        )
    check_can_judge(min_graded, detach=detach)
    if name is not None:
        targets.check_name(name)
    select, variables = launch.selection(include, exclude, limit), shared.variables(env, no_host_env)
    served = agent_flags.model_fields(model, base_url, engine, key_secret, context_window)
    described = agent_flags.spec_fields(served, agent_arg, prompt_template)
    rollout = launch.run_options(
        template,
        agent_timeout=agent_timeout,
        require_files=require_file,
        isolation=isolation,
        tags=tag or (),
        secrets=secret or (),
        keep_workspace=keep_workspace,
    )

    checks = not (no_checks or print_only)

    async def run() -> int:
        async with Client(namespace, context) as client:
            if tasks and agent:
                fields = await agent_flags.agent_fields(client, agent, described, name) | {
                    "rolloutsPerTask": rollouts_per_task or 1,
                    "parallelism": PARALLELISM,
                }
                if checks:
                    await check_before_run(client.connection, fields, name)
                request = task_source.TaskRequest(
                    tasks, select, variables, registry, git_secret, launch.variable_names(rollout)
                )
                chosen = await task_source.choose(client.connection, request)
                given = launch.with_variables(rollout, chosen.variables)
                tags = chosen.tags | rollout.get("tags", {})
                fields |= chosen.fields | {"template": {"spec": given | {"tags": tags or None}}}
                hint, spec = chosen.hint, specs.validated(BenchmarkSpec, fields, "the run").dump()
            else:
                hint, spec = await _copy(client, original or "")
                if checks:
                    await check_before_run(client.connection, spec, name)
            spec |= {"parallelism": parallelism} if parallelism else {}
            own_name = name or specs.generated_name(hint)
            if print_only:
                _print_manifest(client.connection.namespace, own_name, spec, output)
                return Exit.OK
            batch = await client.start(spec, own_name)
            printing.note(_opening(await batch.resource(), reattached=batch.reattached))
            if detach:
                print_benchmark(await batch.resource(), output)
                return Exit.OK
            return await follow(batch, output, min_graded, context)

    raise typer.Exit(run_command(run()))


def _print_manifest(namespace: str, name: str, spec: Object, output: options.Format) -> None:
    metadata = {"name": name, "namespace": namespace}
    manifest = {"apiVersion": API_VERSION, "kind": "Benchmark", "metadata": metadata, "spec": spec}
    if output == options.Format.JSON:
        printing.print_json(manifest)
    else:
        yaml.safe_dump(manifest, sys.stdout, sort_keys=False)


def _opening(benchmark: Object, *, reattached: bool) -> str:
    """Says how old the results are, since a model behind the same URL, or a git branch, may have moved on."""
    name, status = benchmark["metadata"]["name"], benchmark.get("status") or {}
    line = f"Started benchmark/{name}"
    if reattached:
        line = f"Reattached to benchmark/{name}, created {benchmark['metadata']['creationTimestamp']}"
        line += f" at commit {status['commit'][:12]}" if "commit" in status else ""
        line += ". It has ended, so nothing runs: for new results, use another name" * has_ended(benchmark)
    moved = benchmark["spec"].get("endpoints", {}).items()
    return line + "".join(f"\n{agent} calls {to['baseURL']}" for agent, to in moved if "baseURL" in to)


async def _copy(client: Client, original: str) -> tuple[str, Object]:
    kind, name = targets.parse(original, default="benchmark")
    if kind != "benchmark":
        raise typer.BadParameter("only a Benchmark can be copied", param_hint="--from")
    return name, specs.fresh_copy((await (await client.attach(name)).resource())["spec"])
