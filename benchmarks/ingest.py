"""`hawkesdl ingest` against `pandas.read_csv` of the same made-up files, each as a whole process.

python benchmarks/ingest.py [--days 22] [--orders 80000] [--formats lobster,binance] [--fit]

The default is the paper's size. `--days 220` shows how time and memory grow. `--fit` also times `fit lob-paper`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from order_flow import FORMATS

READ_CSV = "import sys, pandas\nfor path in sys.argv[1:]: pandas.read_csv(path)"


def measured(folder: Path, *arguments: object) -> tuple[float, float, float]:
    """Seconds on the clock, seconds of CPU and peak memory in MB of Python with these arguments."""
    started = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {arguments[:3]}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return time.perf_counter() - started, usage.ru_utime + usage.ru_stime, megabytes


def rows_of(format: str, folder: Path, days: int, orders: int, fit: bool) -> list[str]:
    generator = Path(__file__).resolve().with_name("order_flow.py")
    measured(folder, generator, "data", "--format", format, "--days", days, "--orders", orders)
    files = sorted((folder / "data").iterdir())
    size = sum(path.stat().st_size for path in files) / 1e6
    ingest = ("-m", "hawkesdl", "ingest", *files)
    commands = {
        "pandas.read_csv": ("-c", READ_CSV, *files),
        "ingest": ingest,
        "ingest --config lob-paper": (*ingest, "--config", "lob-paper"),
    }
    if fit:
        commands["fit lob-paper"] = ("-m", "hawkesdl", "fit", "lob-paper")
    results = {name: measured(folder, *command) for name, command in commands.items()}
    baseline = results["pandas.read_csv"][0]
    return [
        f"| {format} | {size:,.0f} | {name} | {wall:.2f} | {wall / baseline:.2f} | {cpu:.2f} | {memory:,.0f} |"
        for name, (wall, cpu, memory) in results.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description="Time ingest against pandas.read_csv.")
    parser.add_argument("--days", type=int, default=22)
    parser.add_argument("--orders", type=int, default=80_000, help="a day")
    parser.add_argument("--formats", default=",".join(FORMATS))
    parser.add_argument("--fit", action="store_true")
    arguments = parser.parse_args()
    print(f"{arguments.days} days of {arguments.orders:,} orders\n")
    print("| Format | Files (MB) | Command | Seconds | x read_csv | CPU seconds | Peak memory (MB) |")
    print("|---|--:|---|--:|--:|--:|--:|")
    for format in arguments.formats.split(","):
        with tempfile.TemporaryDirectory() as folder:
            print(*rows_of(format, Path(folder), arguments.days, arguments.orders, arguments.fit), sep="\n", flush=True)


if __name__ == "__main__":
    main()
