"""What tracing costs the program: time, stalls, memory and disk."""

from functools import partial

import peers
from machine import RELEASE, Figures, Machine, Words
from results import Cases, Results, Targets, number, print_table

NS = "ns_per_call"


def measure_floor(machine: Machine, calls: int, rounds: int) -> float:
    floor = partial(machine.untraced, [machine.program("calls.c"), "floor", calls, 1])
    return Results({"floor": floor}, rounds).median("floor", NS)


def on_one_and_two_threads(machine: Machine, tracers: dict[str, peers.Tracer], calls: int) -> Cases:
    return {
        f"{name}/{threads}": partial(tracer, [machine.program("calls.c"), "load", calls, threads])
        for name, tracer in tracers.items()
        for threads in (1, 2)
    }


def calls(machine: Machine, calls: int, rounds: int, targets: Targets) -> None:
    tool = machine.build("bench/tool.c", "-shared", "-fPIC")
    with_tool = partial(machine.traced, HSATRACE_TRACE="none", HSATRACE_TOOLS=str(tool))
    others = peers.installed(machine)
    tracers: dict[str, peers.Tracer] = {
        "untraced": machine.untraced,
        "floor: two rdtsc": lambda words: machine.untraced([words[0], "floor", *words[2:]]),
        "hsatrace": machine.traced,
        "hsatrace, with a queue open": partial(machine.traced, BENCH_QUEUE="1"),
        "hsatrace --ring 4M": partial(machine.traced, HSATRACE_RING="4M"),
        "hsatrace --fold-polls": partial(machine.traced, HSATRACE_FOLD_POLLS="1"),
        "hsatrace --clock system": partial(machine.traced, HSATRACE_CLOCK="system"),
        "hsatrace --paused": partial(machine.traced, HSATRACE_PAUSED="1"),
        "hsatrace --paused, with a queue open": partial(machine.traced, HSATRACE_PAUSED="1", BENCH_QUEUE="1"),
        "hsatrace --exclude": partial(machine.traced, HSATRACE_EXCLUDE="hsa_signal_*"),
        "tool: empty callback": partial(with_tool, BENCH_TOOL="callback"),
        "tool: buffered": partial(with_tool, BENCH_TOOL="buffered"),
        **others,
    }
    cases = on_one_and_two_threads(machine, tracers, calls)
    with peers.lttng_daemon(machine):
        results = Results(cases, rounds)

    def added(name: str, threads: int = 1) -> float:
        return results.added(f"{name}/{threads}", f"untraced/{threads}", NS)

    targets.floor_ns = results.median("floor: two rdtsc/1", NS)
    print_table(
        f"{calls:,} hsa_signal_load_relaxed calls a thread",
        ["", "ns a call", "on two threads", "added, in floors", "bytes a call", "whole run, s"],
        (
            [
                name,
                results.spread(f"{name}/1", NS),
                results.spread(f"{name}/2", NS),
                f"{added(name) / targets.floor_ns:.2f}",
                number(results.samples[f"{name}/1"][0].get("bytes", 0) / calls),
                number(results.median(f"{name}/1", "seconds")),
            ]
            for name in tracers
        ),
    )
    scale = targets.slowness
    targets.at_most("Time added to a call, in floors", added("hsatrace") / targets.floor_ns, 2, 1.5)
    targets.at_least("Times less than the best peer", min(map(added, others)) / added("hsatrace"), 4)
    for name, must, aim in [
        ("hsatrace --paused", 3, 1 * scale),
        ("hsatrace --exclude", 3, 1 * scale),
        ("tool: empty callback", 30, None),
        ("tool: buffered", 80, None),
    ]:
        targets.at_most(f"{name}, ns added", added(name), must * scale, aim)
        if aim is None:
            targets.at_most(f"{name}, ns added on two threads", added(name, 2), must * scale)


def two_threads(machine: Machine, calls: int, rounds: int, targets: Targets) -> None:
    """By means of many rounds: a shared machine flips between two speeds, and a median lands on either."""
    tracers: dict[str, peers.Tracer] = {"untraced": machine.untraced, "hsatrace": machine.traced}
    cases = on_one_and_two_threads(machine, tracers, calls)
    results = Results(cases, 10 * rounds)
    means = {threads: [results.mean(f"{name}/{threads}", NS) for name in tracers] for threads in (1, 2)}
    added = {threads: traced - untraced for threads, (untraced, traced) in means.items()}
    print_table(
        f"Mean ns a call over {10 * rounds} rounds",
        ["Threads", *tracers, "added"],
        ([str(threads), *map(number, means[threads]), number(added[threads])] for threads in means),
    )
    targets.at_most("Two threads over one", added[2] / added[1], 1.15, 1)


def growth(machine: Machine, calls: int, rounds: int, targets: Targets) -> None:
    program = machine.program("calls.c")
    tool = machine.build("bench/tool.c", "-shared", "-fPIC")
    tracers: dict[str, peers.Tracer] = {
        "untraced": machine.untraced,
        "hsatrace": machine.traced,
        "tool: buffered": partial(machine.traced, HSATRACE_TOOLS=str(tool), BENCH_TOOL="buffered"),
    }
    sizes = (calls, 10 * calls)
    cases: Cases = {
        f"{name}, {size:,}": partial(tracer, [program, "store", size, 1])
        for name, tracer in tracers.items()
        for size in sizes
    }
    results = Results(cases, rounds)
    print_table(
        "Signal stores, at ten times the size",
        ["Calls", "ns a call", "peak MiB", "ms to exit"],
        (
            [
                name,
                results.spread(name, NS),
                results.spread(name, "peak_kib", 1 / 1024),
                results.spread(name, "exit_ms"),
            ]
            for name in cases
        ),
    )
    for size in sizes:
        added = partial(results.added, f"hsatrace, {size:,}", f"untraced, {size:,}")
        targets.at_most(f"MiB added at {size:,} calls", added("peak_kib") / 1024, 16, 4)
        targets.at_most(f"ms added to exit at {size:,} calls", added("exit_ms"), 5 * targets.slowness, 0)
    targets.at_most("Bytes a signal store", results.median(f"hsatrace, {calls:,}", "bytes") / calls, 16, 8)


def stalls(machine: Machine, calls: int, rounds: int, _: Targets) -> None:
    words: Words = [machine.program("calls.c"), "stalls", str(calls), "1"]
    cases: Cases = {"untraced": partial(machine.untraced, words), "hsatrace": partial(machine.traced, words)}
    results = Results(cases, rounds)
    print_table(
        "One call's time as its thread sees it, in ns, with one rdtsc",
        ["", "median", "99%", "99.99%", "worst"],
        ([name, *(results.spread(name, f"{rank}_ns") for rank in ("p50", "p99", "p9999", "worst"))] for name in cases),
    )


def bystander(machine: Machine, _: int, rounds: int, targets: Targets) -> None:
    def true(preload: str) -> Figures:
        return machine.run(["/bin/true"], {"LD_PRELOAD": preload})

    results = Results(
        {"alone": partial(true, ""), "preloaded": partial(true, str(RELEASE / "libtrace.so"))}, 60 * rounds
    )
    rows = ([name, results.spread(name, "seconds", 1000)] for name in results.samples)
    print_table("A process that never uses HSA", ["/bin/true", "ms"], rows)
    added_ms = results.added("preloaded", "alone", "seconds") * 1000
    targets.at_most("ms added to a process that never uses HSA", added_ms, targets.slowness, 0.3 * targets.slowness)
