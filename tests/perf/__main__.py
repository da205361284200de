"""`make bench`: every figure of docs/performance.md, each the median of several runs.

    make bench BENCH="burst single --repeats 5"

Peers take turns within each run, so that a change in the machine's speed falls on all of them.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from hack.dev import images
from tests.perf import export, patch, paused, proxy, readers, rollouts, scale, tasks


def medians(runs):
    """Of each figure, in dictionaries of any depth."""
    if isinstance(runs[0], dict):
        return {key: medians([run[key] for run in runs]) for key in runs[0]}
    return runs[0] if isinstance(runs[0], str) else round(statistics.median(runs), 3)


def repeated(repeats, **measures):
    runs = []
    for _ in range(repeats):
        runs.append({name: measure() for name, measure in measures.items()})
        print("  run:", json.dumps(medians(runs[-1:])), flush=True)
    return medians(runs)


def burst(given):
    count = given.size or 50
    with rollouts.bench() as bench:
        peers = {
            "rollyard": bench.rollyard,
            "harbor": bench.harbor,
            "bare": bench.bare_pods,
            "empty": bench.empty_pods,
        }
        found = repeated(
            given.repeats, **{name: lambda peer=peer: peer(count) for name, peer in peers.items()}
        )
    ours = found["rollyard"]
    return found, [
        (f"{count} rollouts, times Harbor's", ours["seconds"] / found["harbor"]["seconds"], 0.45),
        (f"{count} rollouts, times bare pods'", ours["seconds"] / found["bare"]["seconds"], 2.3),
        (
            f"{count} empty pods of our shape, times Harbor's",
            found["empty"]["seconds"] / found["harbor"]["seconds"],
            None,
        ),
        ("API writes per rollout", ours["writes_per_rollout"], 10),
        ("execs", ours["execs"], 0),
    ]


def single(given):
    with rollouts.bench() as bench:
        found = repeated(
            given.repeats * 3, rollyard=lambda: bench.rollyard(1), harbor=lambda: bench.harbor(1)
        )
    ratio = found["rollyard"]["seconds"] / found["harbor"]["graded_seconds"]
    return found, [("one rollout, times Harbor's", ratio, 1)]


def paused_engine(given):
    count = given.size or 32
    with rollouts.bench(model=True) as bench:
        found = repeated(
            given.repeats,
            rollyard=lambda: paused.rollyard(bench, count),
            harbor=lambda: paused.harbor(bench, count),
        )
    ours, harbor = found["rollyard"], found["harbor"]["seconds"]
    return found, [
        (f"{count} agents at work after a resume, times Harbor's start", ours["seconds"] / harbor, 0.1),
        ("the pause that hides their start, times Harbor's start", ours["pause_seconds"] / harbor, None),
    ]


def earlier(given):
    """One no-op rollout, or --size at once, here and at --revision. The kubelet ticks, so means count too.

    A release's first rollout of an image waits for the image to be inspected, and is given apart.
    """
    count = given.size or 1
    with rollouts.bench() as ours, rollouts.bench(revision=given.revision) as theirs:
        sizes = [1] + [count] * given.repeats * (4 if count == 1 else 1)
        first, *runs = ({"now": ours.rollyard(size), "then": theirs.rollyard(size)} for size in sizes)
    found = medians(runs)
    means = {side: statistics.mean(run[side]["seconds"] for run in runs) for side in found}
    label = f"{count} at once, times {given.revision}'s"
    return found, [
        (f"{label}, by medians", found["now"]["seconds"] / found["then"]["seconds"], 1.1),
        (f"{label}, by means", means["now"] / means["then"], 1.1),
        (
            "seconds added to an image's first rollout",
            first["now"]["seconds"] - first["then"]["seconds"],
            None,
        ),
    ]


def toolchain(given):
    """The oracle alone and with OpenCode's toolchain, which one release copies and the other mounts."""
    opencode = images.ensure("opencode")
    with (
        rollouts.bench({"toolchainDelivery": "Copy"}) as copying,
        rollouts.bench({"toolchainDelivery": "ImageVolume"}) as mounting,
    ):
        found = repeated(
            given.repeats * 3,
            without=lambda: copying.rollyard(1),
            copied=lambda: copying.rollyard(1, image=opencode),
            mounted=lambda: mounting.rollyard(1, image=opencode),
        )
    return found, [
        (f"seconds added by a toolchain, {how}", found[how]["seconds"] - found["without"]["seconds"], None)
        for how in ("copied", "mounted")
    ]


def latency(given):
    found = repeated(given.repeats, latency=proxy.latency)["latency"]
    return found, [
        (
            f"added latency at p50{how}, times LiteLLM's",
            found[f"{name}_added_p50"] / found["litellm_added_p50"],
            1 / 15,
        )
        for name, how in {"rollyard": "", "spliced": ", spliced", "translated": ", translated too"}.items()
    ]


def memory(given):
    found = repeated(given.repeats, memory=proxy.memory)["memory"]
    return found, [
        ("sidecar MB, idle", found["idle_mb"], 60),
        ("sidecar MB, 200 turns", found["peak_mb"], 150),
    ]


def benchmark(given):
    """A tenth of the rollouts run at once."""
    size = given.size or 100_000
    found = repeated(
        given.repeats,
        small=lambda: scale.run(size // 10, size // 100),
        large=lambda: scale.run(size, size // 10),
    )
    large = found["large"]
    return found, [
        (f"operator MB for {size:,} (simulated)", large["peak_rss_mb"], 1000),
        ("operator CPU for each rollout, ms (simulated)", large["cpu_seconds"] / size * 1000, 25),
        ("operator CPU, at ten times the size (simulated)", growth(found, "cpu_seconds"), 12),
        ("status size, at ten times the size (simulated)", growth(found, "status_bytes"), 1.1),
    ]


def restart(given):
    found = repeated(given.repeats, small=lambda: scale.restart(500), large=lambda: scale.restart(5000))
    return found, [("restart CPU, 5,000 over 500 (simulated)", growth(found, "cpu_seconds"), 12)]


def exporting(given):
    forms = ("jsonl", "parquet")
    with tempfile.TemporaryDirectory() as root:
        small, large = (export.write_run(Path(root, str(size)), size, 8000) for size in (1000, 10_000))
        found = repeated(
            given.repeats,
            small=lambda: {form: export.peak_mb(small, form) for form in forms},
            large=lambda: {form: export.peak_mb(large, form) for form in forms},
        )
    return found, [
        (f"export memory as {form}, 10,000 over 1,000", growth(found, form), 1.25) for form in forms
    ]


def reading(given):
    size = given.size or 100_000
    with tempfile.TemporaryDirectory(prefix="rollyard-perf-") as root:
        small, large = (readers.write_run(Path(root, str(count)), count) for count in (size // 10, size))
        found = repeated(
            given.repeats, small=lambda: readers.measure(small), large=lambda: readers.measure(large)
        )
    return found, growths(found, "", size)


def viewer(given):
    size = given.size or 100_000
    with tempfile.TemporaryDirectory(prefix="rollyard-perf-") as root:
        run = readers.write_run(Path(root), size)
        found = repeated(given.repeats, view=lambda: readers.view(run))["view"]
    return found, [
        (f"seconds to the first page of {size:,} rollouts, once indexed", found["first_page_seconds"], 2),
        (f"seconds to a transcript of {readers.TURNS} turns", found["transcript_seconds"], 1),
        ("viewer MB", found["peak_rss_mb"], 300),
    ]


def patching(given):
    found = repeated(given.repeats, small=lambda: patch.measure(2000), large=lambda: patch.measure(20_000))
    return found, [
        ("patch time, 20,000 over 2,000", growth(found, "seconds"), 12),
        ("patch memory, 20,000 over 2,000", growth(found, "peak_rss_mb"), 1.25),
    ]


def listing(given):
    size = given.size or 200_000
    with tempfile.TemporaryDirectory(prefix="rollyard-perf-") as root:
        small, large = (tasks.write_tasks(Path(root, str(count)), count) for count in (size // 10, size))
        found = repeated(
            given.repeats, small=lambda: tasks.measure(*small), large=lambda: tasks.measure(*large)
        )
    return found, growths(found, "tasks ", size)


def growths(found, prefix, size):
    """Of each command's time and memory, at ten times the size."""
    return [
        (
            f"{prefix}{command}: {figure}, {size:,} over {size // 10:,}",
            found["large"][command][figure] / found["small"][command][figure],
            limit,
        )
        for command in found["large"]
        for figure, limit in (("seconds", 12), ("peak_rss_mb", 1.25))
    ]


def growth(found, figure):
    return found["large"][figure] / found["small"][figure]


MEASURES = {
    "burst": burst,
    "single": single,
    "paused": paused_engine,
    "earlier": earlier,
    "toolchain": toolchain,
    "latency": latency,
    "memory": memory,
    "benchmark": benchmark,
    "restart": restart,
    "export": exporting,
    "readers": reading,
    "view": viewer,
    "patch": patching,
    "tasks": listing,
}


def main():
    parser = argparse.ArgumentParser(prog="make bench BENCH=")
    parser.add_argument(
        "measures", nargs="*", metavar="MEASURE", help=f"of {', '.join(MEASURES)}; all by default"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--size", type=int, help="in place of the target's, for a quicker look")
    parser.add_argument("--revision", default="c7b3699", help="what `earlier` compares with; release 0.1.0")
    given = parser.parse_args()
    if unknown := set(given.measures) - MEASURES.keys():
        parser.error(f"there is no measure {unknown.pop()}: choose from {', '.join(MEASURES)}")
    missed = 0
    for name in given.measures or MEASURES:
        print(name, flush=True)
        found, rows = MEASURES[name](given)
        print("  median:", json.dumps(found))
        for label, value, limit in rows:
            verdict = (
                "" if limit is None else f" (at most {limit:.3g}: {'met' if value <= limit else 'MISSED'})"
            )
            missed += "MISSED" in verdict
            print(f"  {label}: {value:.3g}{verdict}", flush=True)
    raise SystemExit(f"{missed} target(s) missed" if missed else 0)


if __name__ == "__main__":
    main()
