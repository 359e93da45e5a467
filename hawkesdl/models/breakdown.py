"""A view of a model's probabilities that suits one field's events. Scores table it, and reporting draws it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pandas as pd

from hawkesdl.events.classes import Label


@dataclass(frozen=True)
class Breakdown:
    """Fitted and empirical probabilities along the column `along`, by the columns `panel` and `curve`.

    groups: from events to those three columns, for the events that have them, in the order in which to show them.
    """

    name: str
    title: str
    caption: str
    along: str
    panel: str
    curve: str
    panel_titles: Mapping[int, str]
    class_name: Callable[[Label, Label | None], str]
    groups: Callable[[pd.DataFrame], pd.DataFrame]
