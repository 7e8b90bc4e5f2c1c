"""How fast the collector reads, and in how much memory."""

import shutil
from functools import partial

import peers
from machine import REPOSITORY, Figures, Machine, Words
from results import Cases, Results, Targets, number, print_table


def export(machine: Machine, form: str) -> Figures:
    exported = machine.scratch / "exported"
    exported.mkdir()
    figures = machine.collector("export", machine.output, "--format", form, "-o", exported / form)
    size = sum(path.stat().st_size for path in exported.rglob("*") if path.is_file())
    shutil.rmtree(exported)
    return figures | {"bytes": size}


def collector(machine: Machine, calls: int, rounds: int, targets: Targets) -> None:
    rows = []
    rates = {}
    for size, forms in [(calls, ["jsonl", "csv", "rocpd"]), (10 * calls, [])]:
        machine.traced([machine.program("calls.c"), "store", size // 2, 2])
        cases: Cases = {
            "report": partial(machine.collector, "report", machine.output),
            "explain": partial(machine.collector, "explain", machine.output),
            **{form: partial(export, machine, form) for form in ["perfetto", "parquet", *forms]},
        }
        results = Results(cases, min(rounds, 3))
        for name in cases:
            rates[name] = size / results.median(name, "seconds") / 1e6
            written = results.samples[name][0].get("bytes")
            rows.append(
                [
                    f"{name}, {size:,}",
                    results.spread(name, "seconds"),
                    number(rates[name]),
                    number(results.median(name, "peak_kib") / 1024),
                    number(written / size) if written else "",
                ]
            )
    print_table("The collector", ["Records", "s", "million a second", "peak MiB", "bytes a record"], rows)
    for name, must, aim in [("report", 20, 50), ("perfetto", 3, 10), ("parquet", 3, 10)]:
        targets.at_least(
            f"{name}, million records a second", rates[name], must / targets.slowness, aim / targets.slowness
        )


def explain(machine: Machine, _: int, rounds: int, targets: Targets) -> None:
    generator: Words = [
        "cargo",
        "bench",
        "--quiet",
        "--manifest-path",
        REPOSITORY / "tests/Cargo.toml",
        "--bench=explain",
    ]
    cases: Cases = {}
    for allocations in (10_000, 100_000):
        trace = machine.scratch / f"paging-{allocations}"
        machine.run([*generator, "--", trace, allocations], {})
        cases[f"{10 * allocations:,} over {allocations:,}"] = partial(machine.collector, "explain", trace)
    results = Results(cases, min(rounds, 3))
    rows = ([name, results.spread(name, "seconds"), number(results.median(name, "peak_kib") / 1024)] for name in cases)
    print_table("explain", ["Driver events over allocations", "s", "peak MiB"], rows)
    targets.at_most("s to explain 1M driver events", results.median(list(cases)[-1], "seconds"), 5 * targets.slowness)


def whole_job(machine: Machine, calls: int, rounds: int, targets: Targets) -> None:
    words: Words = [machine.program("calls.c"), "load", str(10 * calls), "1"]

    def job(record: Figures, report: Figures) -> Figures:
        return {"record": record["seconds"], "report": report["seconds"], "both": record["seconds"] + report["seconds"]}

    cases: Cases = {
        "hsatrace": lambda: job(machine.traced(words), machine.collector("report", machine.output)),
        "uftrace": lambda: job(
            peers.uftrace(machine, words), machine.run(["uftrace", "report", "-d", machine.output], {})
        ),
    }
    results = Results(cases, min(rounds, 3))
    steps = ["record", "report", "both"]
    rows = ([name, *(results.spread(name, step) for step in steps)] for name in cases)
    print_table(f"A whole job of {10 * calls:,} calls, in seconds", ["", *steps], rows)
    faster = results.median("uftrace", "both") / results.median("hsatrace", "both")
    targets.at_least("Whole job, times faster than uftrace", faster, 3, 6)
