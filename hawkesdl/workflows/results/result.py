"""Metrics with the tables behind their figures, in memory or as a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from hawkesdl.markets.domain import domain_of_result
from hawkesdl.models.domain import Domain
from hawkesdl.reporting.blocks import Page
from hawkesdl.runs.recording import Draft
from hawkesdl.runs.store import Run
from hawkesdl.wording import outline


@dataclass(frozen=True, eq=False, repr=False)
class Result(ABC):
    """metrics: the run's `metrics.json`. tables: its Parquet files, by name. run: where it is saved, if it is."""

    metrics: dict[str, Any]
    tables: dict[str, pd.DataFrame]
    run: Run | None = None

    @classmethod
    def read(cls, run: Run) -> Self:
        files = [name for name in run.record["files"] if name.endswith(".parquet")]
        tables = {name.removesuffix(".parquet"): pd.read_parquet(run.file(name)) for name in files}
        return cls(run.recorded_metrics, tables, run)

    @property
    def domain(self) -> Domain:
        return domain_of_result(self.metrics)

    @abstractmethod
    def describe(self) -> Page:
        """For the terminal and for a report."""

    def figures(self) -> dict[str, Any]:
        """Matplotlib figures, by name, drawn from the tables."""
        return {picture.name: picture.figure for picture in self.describe().pictures}

    def record(self, draft: Draft, figures: bool = True) -> None:
        draft.metrics = self.metrics
        for name, table in self.tables.items():
            table.to_parquet(draft.folder / f"{name}.parquet", index=False)
        if figures:
            from hawkesdl.reporting.style import save

            for name, figure in self.figures().items():
                save(figure, draft.folder, name)

    def __repr__(self) -> str:
        return outline(self, self.metrics, {"tables": list(self.tables)})
