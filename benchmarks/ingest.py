"""`hawkesdl ingest` against `pandas.read_csv` of the same made-up files, each as a whole process.

python benchmarks/ingest.py [--days 22] [--orders 80000] [--formats lobster,binance] [--fit]

The default is the paper's size. `--days 220` shows how time and memory grow. `--fit` also times `fit lob-paper`.
"""

import argparse
import tempfile
from pathlib import Path

from order_flow import FORMATS
from timing import python

READ_CSV = "import sys, pandas\nfor path in sys.argv[1:]: pandas.read_csv(path)"


def rows_of(format: str, folder: Path, days: int, orders: int, fit: bool) -> list[str]:
    generator = Path(__file__).resolve().with_name("order_flow.py")
    python(generator, "data", "--format", format, "--days", days, "--orders", orders, folder=folder)
    files = sorted((folder / "data").iterdir())
    size = sum(path.stat().st_size for path in files) / 1e6
    ingest = ("-m", "hawkesdl", "ingest", *files)
    commands = {
        "pandas.read_csv": ("-c", READ_CSV, *files),
        "ingest": ingest,
        "ingest --set ingest.covariates=basic": (*ingest, "--set", "ingest.covariates=basic"),
        "ingest --config lob-paper": (*ingest, "--config", "lob-paper"),
    }
    if fit:
        commands["fit lob-paper"] = ("-m", "hawkesdl", "fit", "lob-paper")
    results = {name: python(*command, folder=folder) for name, command in commands.items()}
    baseline = results["pandas.read_csv"][0]
    return [
        f"| {format} | {size:,.0f} | {name} | {wall:.2f} | {wall / baseline:.2f} | {cpu:.2f} | {memory:,.0f} |"
        for name, (wall, cpu, memory, _) in results.items()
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
