"""The fitted model that drew a simulation. It travels with the events, and with fits of them, as their truth."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from hawkesdl.learners.registry import find_learner
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.settings import OWN_PREFIX, ModelSettings
from hawkesdl.runs.store import Run

KEY, _FOLDER, _TRAITS = "drawn_from", "truth", "training_traits.parquet"


@dataclass(frozen=True, eq=False)
class SourceFit:
    """load: gives the model, or None for a network given in Python, which a run cannot hold.

    traits: gives the `scores.realism` table of its training events, or None if they were not kept.
    """

    settings: ModelSettings
    reads_past: bool
    load: Callable[[], FittedModel | None]
    traits: Callable[[], pd.DataFrame | None]

    @cached_property
    def model(self) -> FittedModel | None:
        return self.load()

    def save(self, folder: Path) -> dict[str, Any]:
        """Write its files, and return its entry of `run.json`."""
        (folder / _FOLDER).mkdir()
        if self.model is not None:
            self.model.save(folder / _FOLDER)
        if (traits := self.traits()) is not None:
            traits.to_parquet(folder / _FOLDER / _TRAITS, index=False)
        return {KEY: {"model": self.settings.model_dump(mode="json"), "reads_past": self.reads_past}}

    @classmethod
    def of(cls, run: Run) -> "SourceFit | None":
        if (recorded := run.record.get(KEY)) is None:
            return None
        run, traits = Run(run.path.absolute(), run.record), f"{_FOLDER}/{_TRAITS}"
        settings = ModelSettings.model_validate(recorded["model"])

        def load() -> FittedModel | None:
            if settings.learner_name.startswith(OWN_PREFIX):
                return None
            return find_learner(settings.learner).load(run.verified(_FOLDER), settings, "cpu")

        def read() -> pd.DataFrame | None:
            return pd.read_parquet(run.file(traits)) if traits in run.record["files"] else None

        return cls(settings, recorded["reads_past"], load, read)
