"""Time the convergence study with one job and with two, and measure what a sweep spends on anything but fitting.

python benchmarks/sweep.py [--replicates 6]
"""

import argparse
import json
from tempfile import TemporaryDirectory

from timing import command


def measure(jobs: int, replicates: int) -> tuple[float, dict]:
    """The whole command: start-up, the trial fit and the figures included."""
    with TemporaryDirectory() as folder:
        usage = command("sweep", "convergence", "--replicates", replicates, "--jobs", jobs, "--out", folder, "--json")
    return usage.seconds, json.loads(usage.printed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=6)
    replicates = parser.parse_args().replicates
    measured = {jobs: measure(jobs, replicates) for jobs in (1, 2)}
    print("| Jobs | Fits | Wall (s) | Throughput | Fitting (s) | Samples and scores | All overhead |")
    print("|---|---|---|---|---|---|---|")
    for jobs, (wall, metrics) in measured.items():
        fitting = metrics["fit_seconds"]
        print(
            f"| {jobs} | {metrics['fits']} | {wall:.1f} | {measured[1][0] / wall:.2f}x | {fitting:.1f} "
            f"| {metrics['overhead_seconds'] / fitting:.1%} | {wall * jobs / fitting - 1:.1%} |"
        )


if __name__ == "__main__":
    main()
