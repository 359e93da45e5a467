"""The baseline and the intensity head, fitted in turn."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hawkesdl.learners.network.head_data import NODE, HeadData
from hawkesdl.learners.network.timeline import Timeline
from hawkesdl.learners.network.training.trainer import TrainedHead
from hawkesdl.models.baseline import DAY, Baseline, find_period, fit_baseline
from hawkesdl.models.settings import ModelSettings

_MOST_ROUNDS = 3
_WORTH_A_ROUND = 0.02  # root mean square change of the baseline
_PIECE = 65_536


def backfit(
    timeline: Timeline,
    observations: list[HeadData],
    model: ModelSettings,
    train: Callable[[list[HeadData]], list[TrainedHead]],
) -> tuple[list[TrainedHead], Baseline | None]:
    """Fit the baseline and the intensity head, which is the first, in turn until the baseline settles."""
    if model.baseline == "constant":
        return train(observations), None
    seen, times, cyclic = observations[0], timeline.times, model.baseline == "periodic"
    assert seen.exposure is not None
    period = model.period or (find_period(timeline.events) if cyclic else DAY)
    nodes = np.flatnonzero(seen.codes == NODE)
    event_times, expected = np.delete(times, nodes), seen.exposure[nodes].astype(float)
    baseline, trained = fit_baseline(period, cyclic, event_times, times[nodes], expected), list[TrainedHead]()
    for remaining in reversed(range(_MOST_ROUNDS)):
        factor = baseline.at(times)
        scaled = replace(seen, exposure=(seen.exposure * factor).astype(np.float32))
        trained = [*train([scaled]), *trained[1:]] if trained else train([scaled, *observations[1:]])
        if not remaining:
            break
        expected = seen.exposure[nodes] * _total_intensity(trained[0], seen, nodes)
        refitted = fit_baseline(period, cyclic, event_times, times[nodes], expected)
        if np.average((refitted.at(times[nodes]) - factor[nodes]) ** 2, weights=expected) < _WORTH_A_ROUND**2:
            return trained, refitted
        baseline = refitted
    return trained, baseline


def _total_intensity(trained: TrainedHead, seen: HeadData, rows: np.ndarray) -> np.ndarray:
    totals = []
    for part in np.array_split(rows, 1 + len(rows) // _PIECE):
        inputs = np.array([values[part] for values in seen.encoded], np.float32).reshape(-1, len(part))
        totals.append(np.exp(trained.function.log_rates(inputs)).sum(0))
    return np.concatenate(totals)
