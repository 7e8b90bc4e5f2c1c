"""Runs cases in interleaved rounds, and prints their medians and spread."""

import statistics
from collections.abc import Callable, Iterable

from machine import Figures

Cases = dict[str, Callable[[], Figures]]

# The targets assume this floor, and are scaled by the one measured.
NOMINAL_FLOOR_NS = 24


class Results:
    def __init__(self, cases: Cases, rounds: int) -> None:
        self.samples: dict[str, list[Figures]] = {name: [] for name in cases}
        for _ in range(rounds):
            for name, case in cases.items():
                self.samples[name].append(case())

    def values(self, case: str, figure: str) -> list[float]:
        return [sample[figure] for sample in self.samples[case]]

    def median(self, case: str, figure: str) -> float:
        return statistics.median(self.values(case, figure))

    def mean(self, case: str, figure: str) -> float:
        return statistics.fmean(self.values(case, figure))

    def added(self, case: str, base: str, figure: str) -> float:
        """Round by round, since two medians may come from times when the machine ran at different speeds."""
        pairs = zip(self.values(case, figure), self.values(base, figure), strict=True)
        return statistics.median(value - base_value for value, base_value in pairs)

    def spread(self, case: str, figure: str, scale: float = 1) -> str:
        values = [value * scale for value in self.values(case, figure)]
        return f"{number(statistics.median(values))} ({number(min(values))} to {number(max(values))})"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def print_table(title: str, header: list[str], rows: Iterable[list[str]]) -> None:
    print(f"\n## {title}\n")
    for cells in [header, ["---"] * len(header), *rows]:
        print(f"| {' | '.join(cells)} |", flush=True)


class Targets:
    def __init__(self) -> None:
        self.floor_ns = float(NOMINAL_FLOOR_NS)
        self.rows: list[list[str]] = []

    @property
    def slowness(self) -> float:
        return self.floor_ns / NOMINAL_FLOOR_NS

    def at_most(self, what: str, measured: float, must: float, aim: float | None = None) -> None:
        self.add(what, measured, must, aim, lambda limit: measured <= limit)

    def at_least(self, what: str, measured: float, must: float, aim: float | None = None) -> None:
        self.add(what, measured, must, aim, lambda limit: measured >= limit)

    def add(self, what: str, measured: float, must: float, aim: float | None, meets: Callable[[float], bool]) -> None:
        verdict = "MISSED" if not meets(must) else "aim met" if aim is not None and meets(aim) else "met"
        self.rows.append([what, number(measured), number(must), "" if aim is None else number(aim), verdict])

    def print(self) -> None:
        title = f"Targets, with times and rates scaled to a floor of {number(self.floor_ns)} ns"
        print_table(title, ["What", "Measured", "Must reach", "Aim", ""], self.rows)
