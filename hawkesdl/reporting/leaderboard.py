"""The figure of a comparison: how far each model's log loss is from the best."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hawkesdl.reporting.style import COLOURS, GREY, Labels, key, padded, panel_grid, styled

# Colour and marker of the models inside and outside the confidence set.
LOOKS = {True: (COLOURS[1], "D"), False: (COLOURS[0], "o")}


@styled
def leaderboard_figure(board: pd.DataFrame, confidence: float, separation: float, note: str = "") -> Figure:
    """Draw a `scores.leaderboard.leaderboard`, with a second panel for its separated events.

    It also draws a `likelihood_board`.
    """
    score, side = ("log_loss", "above") if "log_loss" in board else ("log_likelihood", "below")
    words = {"log_loss": "log loss", "log_likelihood": "log-likelihood"}[score]
    subsets = {"": "All {:,} events", "separated_": f"The {{:,}} over {separation * 1000:g} ms after the last"}
    subsets = {prefix: title for prefix, title in subsets.items() if f"{prefix}gap" in board}
    names = {True: f"in the {confidence * 100:g}% model confidence set", False: "worse than the best"}
    legend = [key(names[inside], colour, marker=marker) for inside, (colour, marker) in LOOKS.items()]
    note = f"Bars: {confidence * 100:g}% block-bootstrap intervals of the paired difference. {note}"
    axis = f"{words.capitalize()} {side} the best model's (nats per event)"
    labels = Labels("Walk-forward comparison", axis, "", legend, note)
    titles = [
        f"{title.format(board[f'{prefix}events'].iloc[0])}\n"
        f"best {words} {board.loc[board[f'{prefix}gap'].idxmin(), prefix + score]:.4f}"
        for prefix, title in subsets.items()
    ]
    figure, panels = panel_grid(titles, len(titles), labels, 0.045 * max(len(board), 6) * len(titles), wide=True)
    ends = board.filter(regex="gap(_low|_high)?$").to_numpy()
    places = np.arange(len(board))
    for axes, prefix in zip(panels, subsets, strict=True):
        axes.set(xlim=padded(ends.min(), ends.max()), ylim=(len(board) - 0.5, -0.5))
        axes.set_yticks(places, board["model"])
        axes.grid(axis="y", color="#E8E8E8", linewidth=0.5)
        axes.axvline(0, color=GREY, linewidth=0.6, linestyle="--")
        for inside, (colour, marker) in LOOKS.items():
            chosen = (board[f"{prefix}in_confidence_set"] == inside).to_numpy()
            gap, low, high = (board[f"{prefix}gap{end}"].to_numpy()[chosen] for end in ("", "_low", "_high"))
            axes.hlines(places[chosen], low, high, color=colour)
            axes.plot(gap, places[chosen], color=colour, marker=marker, markersize=4.5, linestyle="")
    return figure
