"""How fast the collector reads, and in how much memory."""

import os
import shutil
from functools import partial

import gpu_work
import peers
from machine import Figures, Machine, Words
from results import Cases, Results, Targets, number, print_table

# Million records a second: what must be reached, and the aim.
RATE_TARGETS = {"report": (20, 50), "perfetto": (3, 10), "parquet": (3, 10)}


def export(machine: Machine, form: str) -> Figures:
    exported = machine.scratch / "exported"
    exported.mkdir()
    figures = machine.collector("export", machine.output, "--format", form, "-o", exported / form)
    size = sum(path.stat().st_size for path in exported.rglob("*") if path.is_file())
    shutil.rmtree(exported)
    return figures | {"bytes": size}


def collector(machine: Machine, calls: int, rounds: int, targets: Targets) -> None:
    program = machine.program("calls.c")
    workloads: list[tuple[str, Words, list[str]]] = [
        ("stores", [program, "store", calls // 2, 2], ["jsonl", "csv", "rocpd"]),
        ("stores", [program, "store", 5 * calls, 2], []),
        ("HIP's mix", [gpu_work.hip_program(machine), calls // 100], []),
    ]
    rows = []
    rates = {}
    for workload, words, other_forms in workloads:
        machine.traced(words, SIMKFD_KERNEL_US="0")
        size = sum(machine.record_counts().values())
        cases: Cases = {
            "report": partial(machine.collector, "report", machine.output),
            **{form: partial(export, machine, form) for form in ["perfetto", "parquet", *other_forms]},
        }
        results = Results(cases, min(rounds, 3))
        for name in cases:
            rate = rates[name, workload] = size / results.median(name, "seconds") / 1e6
            written = results.samples[name][0].get("bytes")
            rows.append(
                [
                    f"{name}, {size / 1e6:.0f}M of {workload}",
                    results.spread(name, "seconds"),
                    number(rate),
                    number(results.median(name, "peak_kib") / 1024),
                    number(written / size) if written else "",
                ]
            )
    print_table("The collector", ["Records", "s", "million a second", "peak MiB", "bytes a record"], rows)
    for (name, workload), rate in rates.items():
        if name in RATE_TARGETS:
            must, aim = (target / targets.slowness for target in RATE_TARGETS[name])
            targets.at_least(f"{name} of {workload}, million records a second", rate, must, aim)


def memory(machine: Machine, calls: int, _rounds: int, targets: Targets) -> None:
    size, rows = 50 * calls, []

    def measure(workload: str) -> None:
        for name, most_mib, case in [
            ("report", 128, partial(machine.collector, "report", machine.output)),
            *((form, 512, partial(export, machine, form)) for form in ("perfetto", "parquet", "csv")),
            ("jsonl", 512, partial(machine.collector, "export", machine.output, "--format=jsonl", "-o", os.devnull)),
        ]:
            figures = case()
            rows.append([f"{name}, {workload}", number(figures["peak_kib"] / 1024), number(figures["seconds"])])
            targets.at_most(f"MiB for {name}, {workload}", figures["peak_kib"] / 1024, most_mib)

    machine.traced([machine.program("calls.c"), "store", size // 2, 2])
    measure("one process")
    machine.clear_output()
    machine.generate("ranks", machine.output, 1000, size)
    measure("1,000 processes")
    print_table(f"The collector on {size:,} calls, once", ["", "peak MiB", "s"], rows)


def explain(machine: Machine, _: int, rounds: int, targets: Targets) -> None:
    cases: Cases = {}
    for allocations in (10_000, 100_000):
        trace = machine.scratch / f"paging-{allocations}"
        machine.generate("explain", trace, allocations)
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
