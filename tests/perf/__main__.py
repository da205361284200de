"""`make bench`: every figure of docs/performance.md, each the median of several runs.

    make bench BENCH="burst single --repeats 5"

Peers take turns within each run, so that a change in the machine's speed falls on all of them.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

from hack.dev import images, releases
from tests.perf import export, patch, proxy, rollouts, scale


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


def burst(repeats):
    with rollouts.bench() as bench:
        peers = {
            "rollyard": bench.rollyard,
            "harbor": bench.harbor,
            "bare": bench.bare_pods,
            "empty": bench.empty_pods,
        }
        found = repeated(repeats, **{name: lambda peer=peer: peer(50) for name, peer in peers.items()})
    ours = found["rollyard"]
    return found, [
        ("50 rollouts, times Harbor's", ours["seconds"] / found["harbor"]["seconds"], 0.5),
        ("50 rollouts, times bare pods'", ours["seconds"] / found["bare"]["seconds"], None),
        (
            "50 empty pods of our shape, times Harbor's",
            found["empty"]["seconds"] / found["harbor"]["seconds"],
            None,
        ),
        ("API writes per rollout", ours["writes_per_rollout"], 10),
        ("execs", ours["execs"], 0),
    ]


def single(repeats):
    with rollouts.bench() as bench:
        found = repeated(repeats * 3, rollyard=lambda: bench.rollyard(1), harbor=lambda: bench.harbor(1))
    ratio = found["rollyard"]["seconds"] / found["harbor"]["graded_seconds"]
    return found, [("one rollout, times Harbor's", ratio, 1)]


def toolchain(repeats):
    """The oracle alone, then with OpenCode's toolchain mounted, then OpenCode on one scripted reply."""
    opencode = images.ensure("opencode")
    model = {"name": "scripted-model", "baseURL": "http://scripted-model:8000/hello/v1"}
    with rollouts.bench() as bench:
        releases.install_scripted_model(bench.release.namespace)
        bench.release.wait_until_ready()
        found = repeated(
            repeats * 3,
            without=lambda: bench.rollyard(1),
            mounted=lambda: bench.rollyard(1, image=opencode),
            started=lambda: bench.rollyard(1, preset="opencode", model=model),
        )
    return found, [
        (
            f"toolchain {how}, times a rollout without",
            found[how]["seconds"] / found["without"]["seconds"],
            None,
        )
        for how in ("mounted", "started")
    ]


def latency(repeats):
    found = repeated(repeats, latency=proxy.latency)["latency"]
    ratio = found["rollyard_added_p50"] / found["litellm_added_p50"]
    return found, [("added latency at p50, times LiteLLM's", ratio, 1 / 15)]


def memory(repeats):
    found = repeated(repeats, memory=proxy.memory)["memory"]
    return found, [
        ("sidecar MB, idle", found["idle_mb"], 60),
        ("sidecar MB, 200 turns", found["peak_mb"], 150),
    ]


def benchmark(repeats):
    found = repeated(repeats, small=lambda: scale.run(1000), large=lambda: scale.run(10_000))
    return found, [
        ("operator MB for 10,000 (simulated)", found["large"]["peak_rss_mb"], 400),
        ("operator CPU, 10,000 over 1,000 (simulated)", growth(found, "cpu_seconds"), 12),
        ("status size, 10,000 over 1,000 (simulated)", growth(found, "status_bytes"), 1.1),
    ]


def restart(repeats):
    found = repeated(repeats, small=lambda: scale.restart(500), large=lambda: scale.restart(5000))
    return found, [("restart CPU, 5,000 over 500 (simulated)", growth(found, "cpu_seconds"), 12)]


def exporting(repeats):
    forms = ("jsonl", "parquet")
    with tempfile.TemporaryDirectory() as root:
        small, large = (export.write_run(Path(root, str(size)), size, 8000) for size in (1000, 10_000))
        found = repeated(
            repeats,
            small=lambda: {form: export.peak_mb(small, form) for form in forms},
            large=lambda: {form: export.peak_mb(large, form) for form in forms},
        )
    return found, [
        (f"export memory as {form}, 10,000 over 1,000", growth(found, form), 1.25) for form in forms
    ]


def patching(repeats):
    found = repeated(repeats, small=lambda: patch.measure(2000), large=lambda: patch.measure(20_000))
    return found, [
        ("patch time, 20,000 over 2,000", growth(found, "seconds"), 12),
        ("patch memory, 20,000 over 2,000", growth(found, "peak_rss_mb"), 1.25),
    ]


def growth(found, figure):
    return found["large"][figure] / found["small"][figure]


MEASURES = {
    "burst": burst,
    "single": single,
    "toolchain": toolchain,
    "latency": latency,
    "memory": memory,
    "benchmark": benchmark,
    "restart": restart,
    "export": exporting,
    "patch": patching,
}


def main():
    parser = argparse.ArgumentParser(prog="make bench BENCH=")
    parser.add_argument(
        "measures", nargs="*", metavar="MEASURE", help=f"of {', '.join(MEASURES)}; all by default"
    )
    parser.add_argument("--repeats", type=int, default=3)
    given = parser.parse_args()
    if unknown := set(given.measures) - MEASURES.keys():
        parser.error(f"there is no measure {unknown.pop()}: choose from {', '.join(MEASURES)}")
    missed = 0
    for name in given.measures or MEASURES:
        print(name, flush=True)
        found, rows = MEASURES[name](given.repeats)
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
