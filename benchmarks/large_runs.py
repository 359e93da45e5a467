"""The default `fit` and `evaluate` of a month and of a year of made-up orders, beside LightGBM on the same covariates.

python benchmarks/large_runs.py FOLDER [--days 22,220] [--orders 80000] [--again hawkesdl]

Each program is a whole process. The ingested runs and every result stay in FOLDER, and are used again if they are
there; `--again` names the programs to measure afresh. 220 days need 13 GB of disk for a while, and 6 GB to keep.

LightGBM fits the same three heads. It reads the Parquet file a day at a time, so that only its bins are in memory,
and stops on the last tenth of the training days. Its coarse bins and high learning rate are chosen for speed.
"""

import argparse
import json
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import command, python

HERE = Path(__file__).resolve()
HOLDOUT, VALIDATION = 0.2, 0.1
BOOSTING = {"objective": "binary", "learning_rate": 0.2, "max_bin": 63, "force_col_wise": True, "verbose": -1}


def ingested(folder: Path, days: int, orders: int) -> Path:
    run = folder / f"days-{days}"
    if not run.exists():
        with TemporaryDirectory(dir=folder) as files:
            python(HERE.with_name("order_flow.py"), files, "--format", "tardis", "--days", days, "--orders", orders)
            command("ingest", *sorted(Path(files).iterdir()), "--out", run)
    return run


def by_hawkesdl(run: Path) -> dict:
    with TemporaryDirectory(dir=run.parent) as out:
        fit = command("fit", "--data", run, "--device", "cpu", "--out", f"{out}/fit")
        evaluate = command("evaluate", f"{out}/fit", "--device", "cpu", "--out", f"{out}/evaluate")
        loss = json.loads(Path(out, "evaluate/metrics.json").read_text())["log_loss"]
    seconds, cpu_seconds = fit.seconds + evaluate.seconds, fit.cpu_seconds + evaluate.cpu_seconds
    return {"seconds": seconds, "cpu": cpu_seconds, "megabytes": max(fit.megabytes, evaluate.megabytes), "loss": loss}


def by_lightgbm(run: Path) -> dict:
    usage = python(HERE, run, "--boost")
    return {
        "seconds": usage.seconds,
        "cpu": usage.cpu_seconds,
        "megabytes": usage.megabytes,
        "loss": float(usage.printed),
    }


def boosted_loss(run: Path) -> float:
    """The held-out log loss of type and mark. An ingest has one row group per day."""
    import lightgbm
    import numpy as np
    from pyarrow.parquet import ParquetFile

    file, record = ParquetFile(run / "events.parquet"), json.loads((run / "run.json").read_text())
    last = round(file.num_row_groups * (1 - HOLDOUT))
    first = round(last * (1 - VALIDATION))

    @lru_cache(1)
    def read(day: int, names: tuple[str, ...], side: int | None) -> np.ndarray:
        table = file.read_row_group(day, list({*names, "type"}))
        values = np.array([table[name].to_numpy() for name in names], np.float32)
        return np.ascontiguousarray((values if side is None else values[:, table["type"].to_numpy() == side]).T)

    class Day(lightgbm.Sequence):
        batch_size = 100_000

        def __init__(self, size: int, *key: object) -> None:
            self.size, self.key = size, key

        def __len__(self) -> int:
            return self.size

        def __getitem__(self, rows: int | slice) -> np.ndarray:
            return read(*self.key)[rows] if isinstance(rows, slice) else read(*self.key)[rows].astype(float)

    def head_loss(label: str, names: tuple[str, ...], side: int | None) -> float:
        def dataset(days: range, **options: object) -> lightgbm.Dataset:
            labels = [read(day, (label,), side)[:, 0] for day in days]
            rows = [Day(len(day_labels), day, names, side) for day_labels, day in zip(labels, days, strict=True)]
            return lightgbm.Dataset(rows, np.concatenate(labels), params=BOOSTING, **options)

        training, stop = dataset(range(first)), lightgbm.early_stopping(10, verbose=False, min_delta=1e-5)
        validation = dataset(range(first, last), reference=training)
        trees, total = lightgbm.train(BOOSTING, training, 2000, [validation], callbacks=[stop]), 0.0
        for day in range(last, file.num_row_groups):
            signs = 2 * read(day, (label,), side)[:, 0] - 1
            total += np.logaddexp(0, -signs * trees.predict(read(day, names, side), raw_score=True)).sum()
        return total

    x, y = tuple(record["type_covariates"]), tuple(record["mark_covariates"])
    events = sum(file.metadata.row_group(day).num_rows for day in range(last, file.num_row_groups))
    return (head_loss("type", x, None) + head_loss("mark", y, 0) + head_loss("mark", y, 1)) / events


def main() -> None:
    programs = {"hawkesdl": by_hawkesdl, "lightgbm": by_lightgbm}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--days", default="22,220")
    parser.add_argument("--orders", type=int, default=80_000, help="per day, of the runs that FOLDER lacks")
    parser.add_argument("--programs", default=",".join(programs))
    parser.add_argument("--again", default="")
    parser.add_argument("--boost", action="store_true", help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.boost:
        print(boosted_loss(asked.folder))
        return
    asked.folder.mkdir(parents=True, exist_ok=True)
    print(
        "| Days | Program | Seconds | CPU seconds | Peak memory (MB) | Held-out log loss |\n|--:|---|--:|--:|--:|--:|"
    )
    for days in map(int, asked.days.split(",")):
        run = ingested(asked.folder, days, asked.orders)
        for name in asked.programs.split(","):
            saved = asked.folder / f"{name}-{days}.json"
            if name in asked.again.split(",") or not saved.exists():
                saved.write_text(json.dumps(programs[name](run)))
            row = "{seconds:.0f} | {cpu:.0f} | {megabytes:,.0f} | {loss:.4f}".format(**json.loads(saved.read_text()))
            print(f"| {days} | {name} | {row} |", flush=True)


if __name__ == "__main__":
    main()
