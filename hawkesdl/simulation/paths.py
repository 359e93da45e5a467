"""Exact paths of the covariates over one window, drawn only at the times that are asked for."""

from bisect import bisect

import numpy as np

from hawkesdl.formulas.interval_arithmetic import Interval
from hawkesdl.simulation.settings import MarkovChain, OrnsteinUhlenbeck

# A Brownian bridge passes its ends by MARGIN * volatility * sqrt(length) with probability exp(-2 MARGIN^2) = 2e-22.
MARGIN = 5.0
_BLOCK = 300.0  # relaxation times over which exp(2 * reversion * t) stays finite
_FORGOTTEN = 40.0  # relaxation times after which the past is below rounding


class DiffusionPath:
    """An Ornstein-Uhlenbeck path. Each new value is drawn given all those drawn so far, before it or after."""

    def __init__(self, law: OrnsteinUhlenbeck, rng: np.random.Generator) -> None:
        self.law, self.rng = law, rng
        self.times, self.scores = np.zeros(1), rng.standard_normal(1)  # score = (value - mean) / spread

    def at(self, times: np.ndarray) -> np.ndarray:
        """Values at sorted times."""
        inside = int(np.searchsorted(times, self.times[-1]))
        scores = self._forward(times[inside:], self.times[-1], self.scores[-1])
        self.times, self.scores = np.concatenate([self.times, times[inside:]]), np.concatenate([self.scores, scores])
        if inside:
            scores = np.concatenate([self._between(times[:inside]), scores])
        scores *= self.law.spread
        scores += self.law.mean
        return scores

    def ranges(self, edges: np.ndarray) -> Interval:
        """Where the path stays between each pair of close edges."""
        values, margin = self.at(edges), MARGIN * self.law.volatility * np.sqrt(np.diff(edges))
        return Interval(np.minimum(values[:-1], values[1:]) - margin, np.maximum(values[:-1], values[1:]) + margin)

    def forget(self, before: float) -> None:
        first = np.searchsorted(self.times, before, side="right") - 1
        self.times, self.scores = self.times[first:], self.scores[first:]

    def _forward(self, times: np.ndarray, start: float, score: float) -> np.ndarray:
        """score(u) = exp(-u) * (score(0) + B(exp(2u) - 1)), with u = reversion * t and B a Brownian motion."""
        clock = (times - start) * self.law.reversion
        if len(clock) and clock[-1] > len(clock):
            clock = np.minimum(np.diff(clock, prepend=0), _FORGOTTEN).cumsum()
        scores = self.rng.standard_normal(len(clock))
        first, origin = 0, 0.0
        while first < len(clock):
            origin = max(origin, clock[first] - _FORGOTTEN)
            stop = int(np.searchsorted(clock, origin + _BLOCK))
            growth, block = np.exp(clock[first:stop] - origin), scores[first:stop]
            variance = np.square(growth)
            block[0] = score + block[0] * np.sqrt(variance[0] - 1)
            block[1:] *= np.sqrt(np.abs(variance[1:] - variance[:-1]))
            np.cumsum(block, out=block)
            block /= growth
            first, origin, score = stop, clock[stop - 1], block[-1]
        return scores

    def _between(self, times: np.ndarray) -> np.ndarray:
        """A free path, moved by the conditional mean of its misses at the known neighbours, has the bridge's law."""
        right = np.searchsorted(self.times, times, side="right")
        left_times, right_times = self.times[right - 1], self.times[right]
        knots, places = np.unique(np.concatenate([left_times, times, right_times]), return_inverse=True)
        free_left, free, free_right = self._forward(knots, knots[0], 0.0)[places].reshape(3, -1)
        since, until = self.law.reversion * (times - left_times), self.law.reversion * (right_times - times)
        whole = np.expm1(-2 * (since + until))
        left_weight = np.exp(-since) * np.expm1(-2 * until) / whole  # sinh(until) / sinh(since + until)
        right_weight = np.exp(-until) * np.expm1(-2 * since) / whole
        scores = free + left_weight * (self.scores[right - 1] - free_left)
        scores += right_weight * (self.scores[right] - free_right)
        self.times, self.scores = np.insert(self.times, right, times), np.insert(self.scores, right, scores)
        return scores


class ChainPath:
    """A Markov chain's jumps over the whole window. `values[i]` holds from just after `times[i]`."""

    def __init__(self, law: MarkovChain, shares: np.ndarray, horizon: float, rng: np.random.Generator) -> None:
        cumulative = jump_rates(law).cumsum(1)
        leaving, rows = cumulative[:, -1], cumulative.tolist()
        state = int(rng.choice(len(shares), p=shares))
        states, times = [np.array([state])], [np.zeros(1)]
        while leaving[state] and times[-1][-1] < horizon:
            size = min(int(shares @ leaving * (horizon - times[-1][-1])) + 16, 1 << 16)
            visited = [state]
            for uniform in rng.random(size).tolist():
                state = bisect(rows[state], uniform * rows[state][-1])
                visited.append(state)
            times.append(times[-1][-1] + (rng.standard_exponential(size) / leaving[visited[:-1]]).cumsum())
            states.append(np.array(visited[1:]))
        jumps = np.concatenate(times)
        self.times, self.values = jumps[jumps < horizon], state_values(law)[np.concatenate(states)[jumps < horizon]]

    def at(self, times: np.ndarray) -> np.ndarray:
        return self.values[np.searchsorted(self.times, times, side="right") - 1]

    def ranges(self, edges: np.ndarray) -> Interval:
        """Its value between each pair of edges, which include its jumps."""
        return Interval.of(self.at(edges[:-1]))


def state_values(law: MarkovChain) -> np.ndarray:
    """What formulas compute with: the states, or their positions if they are text."""
    return np.arange(len(law.states), dtype=float) if law.is_text else np.array(law.states, float)


def jump_rates(law: MarkovChain) -> np.ndarray:
    return np.array(law.rates) * (1 - np.eye(len(law.states)))


def stationary_shares(law: MarkovChain) -> np.ndarray | None:
    """The long-run share of time in each state, or None unless every state can reach every other."""
    rates = jump_rates(law)
    reaches = (rates > 0) | np.eye(len(rates), dtype=bool)
    for _ in range(len(rates).bit_length()):
        reaches = reaches @ reaches
    if not reaches.all():
        return None
    balance = (rates - np.diag(rates.sum(1))).T
    balance[0] = 1
    shares = np.maximum(np.linalg.solve(balance, np.eye(len(rates))[0]), 0)
    return shares / shares.sum()
