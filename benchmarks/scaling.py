"""How the default fit of the paper's example bears more events and a busy machine, and how fast it predicts.

python benchmarks/scaling.py [--events 1000000] [--parts growth,busy,predict]

growth   `hawkesdl fit` on the events and on ten times as many, each as a whole process.
busy     The fit on the events, alone and beside one process that spins: the median of three, in turn.
predict  As many fresh rows, scored in memory by the fit and by LightGBM's model of the same heads: the best of three.
         Both are fitted on 256,000 events, or on --events if that is fewer.
"""

import argparse
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from tempfile import TemporaryDirectory

from timing import Usage, command, timed

EVENTS_A_UNIT, REPEATS = 8, 3


@contextmanager
def simulated(events: int) -> Iterator[str]:
    with TemporaryDirectory() as run:
        command("simulate", "--horizon", events / EVENTS_A_UNIT, "--out", run)
        yield run


def fit(run: str) -> Usage:
    with TemporaryDirectory() as out:
        return command("fit", "--data", run, "--device", "cpu", "--out", out)


def growth(events: int) -> None:
    print("| Events | Seconds | Times the first | Peak memory (MB) |\n|--:|--:|--:|--:|")
    seconds = []
    for count in (events, 10 * events):
        with simulated(count) as run:
            usage = fit(run)
        seconds.append(usage.seconds)
        print(f"| {count:,} | {usage.seconds:.1f} | {usage.seconds / seconds[0]:.1f} | {usage.megabytes:,.0f} |")


def busy(events: int) -> None:
    alone, beside = [], []
    with simulated(events) as run:
        for _ in range(REPEATS):
            alone.append(fit(run).seconds)
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as spinner:
                try:
                    beside.append(fit(run).seconds)
                finally:
                    spinner.kill()
    print("| Events | Seconds alone | Beside a busy process | Ratio |\n|--:|--:|--:|--:|")
    print(f"| {events:,} | {median(alone):.1f} | {median(beside):.1f} | {median(beside) / median(alone):.2f} |")


def predict(events: int) -> None:
    # Imported last, as this process's memory would count in the peak of those that it starts.
    from cases import HEADLINE
    from peers import fit_peer

    import hawkesdl

    case, method = HEADLINE["paper"]
    x, y = list(case.type_covariates), list(case.mark_covariates)
    training, rows = case.draw(0, min(events, case.events))[0], case.draw(1, events)[0][x + y]
    ours = hawkesdl.fit(training, method=method, type_covariates=x, mark_covariates=y, holdout=0, device="cpu")
    theirs = fit_peer("boosted", method, training, x, y)
    seconds, peer = timed(lambda: ours.predict(rows), REPEATS)[0], timed(lambda: theirs(rows), REPEATS)[0]
    print("| Rows | hawkesdl (s) | LightGBM (s) | Times hawkesdl's |\n|--:|--:|--:|--:|")
    print(f"| {len(rows):,} | {seconds:.2f} | {peer:.2f} | {peer / seconds:.1f} |")


def main() -> None:
    parts = {part.__name__: part for part in (growth, busy, predict)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--parts", default=",".join(parts))
    asked = parser.parse_args()
    if unknown := set(asked.parts.split(",")).difference(parts):
        parser.error(f"{min(unknown)!r} is none of {', '.join(parts)}.")
    for name, part in parts.items():
        if name in asked.parts.split(","):
            part(asked.events)
            print(flush=True)


if __name__ == "__main__":
    main()
