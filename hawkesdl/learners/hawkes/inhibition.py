"""Which pairs may be inhibited: the target comes clearly less often just after the source than at other times.

Excitation of any shape only makes events come closer together, so a steady exciting process has no such pair.
"""

from collections.abc import Callable, Sequence
from itertools import compress, product

import numpy as np

from hawkesdl.learners.hawkes.design import Design
from hawkesdl.learners.hawkes.drivers import Inhibition
from hawkesdl.learners.hawkes.estimate import Estimate
from hawkesdl.learners.hawkes.parameters import MOST_DENSE
from hawkesdl.learners.hawkes.sample import Sample
from hawkesdl.learners.hawkes.screen import Screen
from hawkesdl.learners.hawkes.search import Search

_LEAST_DROP = 0.1  # of the target's mean rate
_LEAST_EVIDENCE = 20  # a squared z
_CLEAR, _DEEP = 3, -3  # standard errors; and a depth that leaves too few events to have a useful one
_MOST_PAIRS = 12
_FINER = 6  # decays to a decade
# The decay and the hold, in units of the decay that the score test found.
_SHAPES = (*product((0.7, 1, 1.4, 2, 3), [0]), (2.5, 0.5), *product([8], (0.7, 0.85, 1, 1.2, 1.4)))
_LONGEST = 10  # mean waits of the source. Anything slower is a level.


def candidates(search: Search, sample: Sample) -> list[Inhibition]:
    """The clearest first, each at the decay that shows it best. Their depths are left to be fitted."""
    if sample.size > MOST_DENSE or sample.outcomes.size:
        return []
    if not _evidence(sample.head(search.pilot_events), search.log_decays)[search.allowed].any():
        return []
    log_decays = np.linspace(search.log_decays[0], search.log_decays[-1], 1 + _FINER * (len(search.log_decays) - 1))
    evidence = _evidence(sample, log_decays) * search.allowed[:, None]
    pairs = [pair for pair in np.argsort(-evidence.max(1))[:_MOST_PAIRS] if evidence[pair].any()]
    decays = np.exp(log_decays[evidence.argmax(1)])
    return [Inhibition(target=pair // sample.size, source=pair % sample.size, decay=decays[pair]) for pair in pairs]


def with_best_shapes(
    pairs: Sequence[Inhibition], design_of: Callable[[Sequence[Inhibition]], Design], timed: np.ndarray
) -> list[Inhibition]:
    """Each either fades from the start, or holds for a time and then ends quickly. The likelihood decides."""
    trials = [
        [pair.model_copy(update={"decay": speed * pair.decay, "hold": hold / pair.decay}) for pair in pairs]
        for speed, hold in _SHAPES
    ]
    gains = [
        [design.of_inhibition(place).regression(timed)[1] for place in range(len(pairs))]
        for design in map(design_of, trials)
    ]
    return [trials[best][place] for place, best in enumerate(np.argmax(gains, 0))]


def clear_ones(pairs: Sequence[Inhibition], estimate: Estimate) -> list[Inhibition]:
    """Of those that the `estimate` has. Another may only have followed from the rest."""
    layout, cells = estimate.layout, ([pair.target for pair in pairs], np.arange(-len(pairs), 0))
    variances = estimate.covariance(layout.unpacked(np.arange(len(layout))).effects[cells], estimate.free).diagonal()
    depths = estimate.at.effects[cells]
    return list(compress(pairs, (depths < -_CLEAR * np.sqrt(variances)) | (depths < _DEEP)))


def _evidence(sample: Sample, log_decays: np.ndarray) -> np.ndarray:
    """The score test against constant rates, as (pairs, decays). It is 0 where the drop is slight or doubtful."""
    drops = 1 - Screen.of(Estimate.poisson(sample), log_decays).ratios
    decays, sources = np.exp(log_decays), np.tile(sample.mean_rates, sample.size)[:, None]
    close_pairs = sample.counts.repeat(sample.size)[:, None] * sources / decays
    evidence = 2 * close_pairs * drops**2 / sample.dispersion
    return evidence * ((drops > _LEAST_DROP) & (evidence > _LEAST_EVIDENCE) & (sources < _LONGEST * decays))
