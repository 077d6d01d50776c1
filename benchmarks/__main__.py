"""Run the benchmark suites, and print one Markdown table of ratios."""

import argparse
import sys
from importlib import import_module
from pkgutil import iter_modules

from benchmarks import suites


def amount(value: float, unit: str) -> str:
    if unit == "s" and value < 1:
        value, unit = (value * 1e3, "ms") if value >= 1e-3 else (value * 1e6, "µs")
    return f"{value:.3g} {unit}" if value < 999 else f"{value:,.0f} {unit}"


def main() -> int:
    known = [found.name for found in iter_modules(suites.__path__)]
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(known)}; by default all")
    names = parser.parse_args().suites or known
    if unknown := set(names) - set(known):
        parser.error(f"unknown suite {', '.join(unknown)}")

    print("| Job | Ours | Beside | Theirs | Ratio | Target |\n|---|--:|---|--:|--:|--:|")
    missed = False
    for name in names:
        for row in import_module(f"{suites.__name__}.{name}").rows():
            target = "" if row.target is None else f"{row.target:.2g}" + " (missed)" * row.missed
            ours, theirs = amount(row.ours, row.unit), amount(row.theirs, row.unit)
            cells = (row.job, ours, row.peer, theirs, f"{row.ratio:.3g}", target)
            print(f"| {' | '.join(cells)} |", flush=True)
            missed |= row.missed
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
