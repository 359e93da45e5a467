"""Processes that depend on their past in different ways, each with its exact log-likelihood.

A process draws one window: its times, its types, and the log density of each event after the first.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import gammaln

from hawkesdl.events.decay import Past, decayed_counts

Window = tuple[np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Case:
    process: Callable[[np.random.Generator, int], Window]
    windows: int
    events: int

    def draw(self, seed: int, windows: int | None = None) -> tuple[pd.DataFrame, float]:
        """A table, and the truth's log-likelihood per event."""
        rng = np.random.default_rng(seed)
        times, types, logs = zip(*(self.process(rng, self.events) for _ in range(windows or self.windows)), strict=True)
        labels = np.repeat([f"{seed}-{number:05}" for number in range(len(times))], self.events)
        table = pd.DataFrame({"window": labels, "time": np.concatenate(times), "type": np.concatenate(types)})
        return table, float(np.mean(logs))


def hawkes(rng, size, *, background, branching, scales, shares, latency=0.0) -> Window:
    """branching[i, j]: children of type i per event of type j. Their delay is `latency` plus a mix of exponentials."""
    background, branching, scales, shares = map(np.array, (background, branching, scales, shares))
    horizon, kinds = size / background.sum() * 1.3 + 100, np.arange(len(background))
    types = kinds.repeat(rng.poisson(background * horizon))
    generations = [(rng.uniform(0, horizon, len(types)), types)]
    while len(generations[-1][0]):
        times, types = generations[-1]
        children = rng.poisson(branching[:, types]).ravel()
        delays = latency + rng.exponential(rng.choice(scales, children.sum(), p=shares))
        generations.append(
            (np.tile(times, len(kinds)).repeat(children) + delays, kinds.repeat(len(times)).repeat(children))
        )
    times, types = map(np.concatenate, zip(*generations, strict=True))
    order = np.argsort(times)[:size]
    times, types = times[order], types[order]
    past = Past.at_times(times, np.array([0, size]), times - latency)
    counts = decayed_counts(past, types, len(kinds), scales)
    rates = background + counts @ (shares / scales) @ branching.T
    born = np.append(0, branching.sum(0)[types].cumsum())[past.stop] - counts @ shares @ branching.sum(0)
    return times, types, np.log(rates[np.arange(size), types])[1:] - np.diff(background.sum() * times + born)


def regimes(rng, size) -> Window:
    """The rates of three types follow a hidden Markov chain."""
    rates = np.array([[0.3, 0.1, 0.1], [0.5, 2, 0.5], [1, 1, 8]])
    switches = np.array([[0, 0.04, 0.01], [0.1, 0, 0.1], [0.3, 0.3, 0]])
    moves, belief = np.hstack([rates, switches]), np.array([0.6, 0.3, 0.1])
    regime, time, events = rng.choice(3, p=belief), 0.0, []
    while len(events) < size:
        clocks = rng.exponential(size=6) / moves[regime].clip(1e-300)
        time, move = time + clocks.min(), clocks.argmin()
        if move < 3:
            events.append((time, move))
        else:
            regime = move - 3
    times, types = map(np.array, zip(*events, strict=True))
    roots, basis = np.linalg.eig(switches - np.diag(moves.sum(1)))
    transitions = (basis * np.exp(np.diff(times, prepend=0)[:, None, None] * roots)) @ np.linalg.inv(basis)
    densities = np.empty(size)
    for event, transition in enumerate(transitions * rates.T[types, None]):
        belief = belief @ transition
        densities[event] = belief.sum()
        belief /= densities[event]
    return times, types, np.log(densities[1:])


def users(rng, size, kinds=12, taste=0.4, shape=2) -> Window:
    """Each window has its own rate, from a gamma law, and its own shares of the types, from a Dirichlet law."""
    times = rng.exponential(size=size).cumsum() / rng.gamma(shape)
    types, numbers = rng.choice(kinds, size, p=rng.dirichlet(np.full(kinds, taste))), np.arange(1, size + 1)
    counts = (types[:, None] == np.arange(kinds)).cumsum(0)
    of_times = gammaln(shape + numbers) - (shape + numbers) * np.log1p(times)
    return times, types, np.diff(of_times + gammaln(taste + counts).sum(1) - gammaln(kinds * taste + numbers))


def renewal(rng, size, law) -> Window:
    """Independent waits, and three equally likely types."""
    waits = law.rvs(size, random_state=rng)
    return waits.cumsum(), rng.integers(3, size=size), law.logpdf(waits[1:]) - np.log(3)


def inhibition(rng, size, strength=0.5) -> Window:
    """The self-correcting process, whose rate is exp(strength * (time - events so far))."""
    draws, levels = rng.exponential(size=size), np.zeros(size + 1)
    for event, draw in enumerate(draws):
        levels[event + 1] = np.log(np.exp(levels[event]) + strength * draw) - strength
    times = levels[1:] / strength + np.arange(1, size + 1)
    return times, np.zeros(size, int), (levels[1:] + strength - draws)[1:]


def long_memory(rng, size, lags=500) -> Window:
    """The logarithms of the waits are an autoregression whose coefficients fall as a power of the lag."""
    coefficients = np.arange(lags, 0, -1.0) ** -1.3
    coefficients *= 0.9 / coefficients.sum()
    shocks, logs = rng.normal(size=size), np.zeros(lags + size)
    for event, shock in enumerate(shocks):
        logs[lags + event] = coefficients @ logs[event : lags + event] + shock
    return np.exp(logs[lags:]).cumsum(), np.zeros(size, int), (stats.norm.logpdf(shocks) - logs[lags:])[1:]


_DECADES = np.logspace(-2, 3, 11)
_power_law = partial(hawkes, scales=_DECADES, shares=_DECADES**-0.3 / np.sum(_DECADES**-0.3))
_exponential = partial(hawkes, scales=[0.1], shares=[1])
_chain = 0.3 * np.eye(5) + 0.4 * np.eye(5, k=-1)

CASES = {
    "power-law": Case(partial(_power_law, background=[0.1, 0.1], branching=[[0.6, 0.2], [0.2, 0.6]]), 10, 10_000),
    "regimes": Case(regimes, 10, 10_000),
    "users": Case(users, 2500, 40),
    "delayed": Case(partial(_exponential, background=[0.4], branching=[[0.6]], latency=0.2), 10, 10_000),
    "chain": Case(partial(_exponential, background=[0.2] * 5, branching=_chain), 3, 10_000),
    "inhibition": Case(inhibition, 3, 10_000),
    "renewal": Case(partial(renewal, law=stats.gamma(5)), 3, 10_000),
    "long-memory": Case(long_memory, 3, 10_000),
    "noise": Case(partial(renewal, law=stats.expon()), 3, 10_000),
    "few": Case(partial(_exponential, background=[0.5, 0.5], branching=[[0.4, 0.1], [0.2, 0.3]]), 1, 500),
}
