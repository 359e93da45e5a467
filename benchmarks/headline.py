"""Every measurement behind the README's table, row by row.

python benchmarks/headline.py FOLDER --orders 'data/AMZN_*' 'data/BTCUSDT-*' --sequences data/taxi

FOLDER keeps the made-up days of orders, which need 13 GB for a while. The live row takes the first of the `--orders`.
`--sequences` holds train.parquet and test.parquet. A row whose data are not given is left out.
"""

import argparse
from pathlib import Path

from timing import python


def scripts(asked: argparse.Namespace) -> dict[str, list[object] | None]:
    large = "--days", asked.days, "--again", "hawkesdl,lightgbm"
    return {
        "simulated": ["fitting.py", "paper", "wide", "--fitters", "hawkesdl,spline,boosted", "--seeds", asked.seeds],
        "orders": asked.orders and ["markets.py", *asked.orders, "--fitters", "auto,tuned", "--seeds", asked.seeds],
        "sequences": asked.sequences and ["histories.py", asked.sequences, "--fitters", "default,gru"],
        "large": ["large_runs.py", asked.folder, *large],
        "live": asked.orders and ["forward.py", "stream", asked.orders[0]],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--orders", nargs="+", help="one pattern of vendor files per instrument")
    parser.add_argument("--sequences", type=Path)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--days", type=int, default=220, help="of made-up orders")
    for row, words in scripts(parser.parse_args()).items():
        if words:
            script, *arguments = words
            print(f"## {row}\n\n{python(Path(__file__).with_name(script), *arguments).printed}", flush=True)
        else:
            print(f"## {row}\n\nLeft out, as its data were not given.\n", flush=True)


if __name__ == "__main__":
    main()
