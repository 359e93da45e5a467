"""The command line of the benchmarks that fit known laws of amounts and of places."""

import argparse
from collections.abc import Callable, Iterable


def print_table(measure: Callable[[str, int, int], dict[str, object]], cases: Iterable[str]) -> None:
    """measure: gives a row, from a case, a number of events and a seed."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--events", default="100,1000,10000")
    parser.add_argument("--cases", default=",".join(cases))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    sizes = [(case, int(count)) for count in arguments.events.split(",") for case in arguments.cases.split(",")]
    for index, (case, count) in enumerate(sizes):
        row = measure(case, count, arguments.seed)
        if not index:
            print(f"| {' | '.join(row)} |\n|{'---|' * len(row)}")
        print(f"| {' | '.join(map(str, row.values()))} |", flush=True)
