"""What can be known before a draw: the thinning bounds, the expected size, and whether the process explodes."""

from dataclasses import dataclass

import numpy as np

from hawkesdl.errors import ConfigError, SimulationError
from hawkesdl.formulas.interval_arithmetic import Interval
from hawkesdl.simulation.formulas import Columns, Formula
from hawkesdl.simulation.paths import jump_rates, state_values
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.settings import OrnsteinUhlenbeck

MAX_EVENTS = 50_000_000
MAX_VALUES = 400_000_000  # events x columns
MAX_CANDIDATES = 2_000_000_000
MAX_STEPS = 50_000_000  # jumps of a chain, or steps of a moving bound

_PILOT = 4096
_GOLDEN = (1 + 5**0.5) / 2
_PIECES = 256
_LOOSE = 8  # a constant bound this far above the mean intensity is slower than one that follows the path
_STEP = 0.01  # relaxation times


@dataclass(frozen=True)
class SamplingPlan:
    """bounds: each type's constant bound. moving: the types whose bound follows the covariates, in steps of `step`."""

    horizon: float
    baseline_bound: float
    bounds: np.ndarray
    moving: tuple[int, ...]
    step: float
    expected_events: float  # in one window
    spectral_radius: float
    peak_radius: float


def plan_of(process: Process, horizon: float) -> SamplingPlan:
    if not 0 < horizon < np.inf:
        raise ConfigError(f"simulation.horizon is {horizon}, but it must be a positive number of seconds.")
    rng = np.random.default_rng(0)  # the plan depends on the process alone, and not on the sample's seed
    # Multiples of the golden ratio spread evenly over the phases of any period.
    baseline = process.baseline(np.arange(1, 4 * _PILOT) * _GOLDEN % 1 * horizon)
    baseline_bound = process.settings.baseline_bound or baseline_upper(process, 0, horizon)
    if baseline_bound == np.inf:
        raise no_bound(process.baseline_formula, "simulation.baseline_bound")
    states = _stationary_states(process, rng)
    means = np.array([formula(states, _PILOT).mean() for formula in process.intensities])
    mark_shares = np.array([share.mean() for marks in process.marks for share in marks(states, _PILOT)])

    bounds = np.array([b or _upper(process, f) for b, f in zip(process.bounds, process.intensities, strict=True)])
    loose = np.flatnonzero(bounds > _LOOSE * np.maximum(means, means.mean()))
    moving = tuple(int(index) for index in loose if process.bounds[index] is None)
    followed = [process.settings.covariates[name] for i in moving for name in process.intensities[i].variables]
    step = min([horizon] + [_STEP / law.reversion for law in followed if isinstance(law, OrnsteinUhlenbeck)])
    if float(bounds.sum()) * baseline_bound * step < 1:  # fewer candidates than steps
        moving, step = (), horizon

    level = float(baseline.mean())
    radius, gains = _amplification(process, mark_shares, level, horizon)
    events = float(level * horizon * gains @ means)
    plan = SamplingPlan(horizon, baseline_bound, bounds, moving, step, events, radius * level, radius * baseline.max())
    _check_size(process, plan)
    return plan


def baseline_upper(process: Process, start: float, end: float) -> float:
    edges = np.linspace(start, end, _PIECES + 1)
    return float(process.baseline_formula.upper({"t": Interval(edges[:-1], edges[1:])}).max())


def no_bound(formula: Formula, key: str) -> ConfigError:
    return ConfigError(
        f"{formula.place}: no finite upper bound can be derived, and exact thinning needs one. "
        f"Set {key} to a value it never passes, or cap it with min(..., limit)."
    )


def _stationary_states(process: Process, rng: np.random.Generator) -> Columns:
    return {
        name: rng.normal(law.mean, law.spread, _PILOT)
        if isinstance(law, OrnsteinUhlenbeck)
        else rng.choice(state_values(law), _PILOT, p=process.shares[name])
        for name, law in process.settings.covariates.items()
    }


def _upper(process: Process, formula: Formula) -> float:
    """Over every state: by trying them all where they are few, else by interval arithmetic."""
    states = {name: state_values(process.chains[name]) for name in formula.variables if name in process.chains}
    size = np.prod([len(values) for values in states.values()], dtype=float)
    if len(states) == len(formula.variables) and size <= _PILOT:
        grids = np.meshgrid(*states.values())
        return float(formula({name: grid.ravel() for name, grid in zip(states, grids, strict=True)}, int(size)).max())
    ranges = dict.fromkeys(formula.variables, Interval(-np.inf, np.inf))
    return float(formula.upper(ranges | {name: Interval(v.min(), v.max()) for name, v in states.items()}))


def _amplification(process: Process, mark_shares: np.ndarray, level: float, horizon: float) -> tuple[float, np.ndarray]:
    """The spectral radius at baseline 1, and the mean size of the family that an event of each type founds."""
    identity = np.eye(len(process.intensities))
    if not process.excitation:
        return 0.0, identity.sum(0)
    # A kernel that reads one mark counts at that mark's mean probability.
    branching = (process.excitation.matrix * mark_shares) @ identity[process.classes.type_index]
    radius = float(np.abs(np.linalg.eigvals(branching)).max())
    if radius * level >= 1 - 1e-12:
        raise SimulationError(
            f"The process is explosive: the spectral radius of its branching ratios, at the mean baseline {level:.3g}, "
            f"is {radius * level:.4g}, and must be under 1. Lower `branching` under simulation.types.*.excitation."
        )
    # A near-critical family is cut short by the horizon long before it reaches its stationary mean size.
    generations = min(process.excitation.decays.max() * horizon + 1, 1e12)
    unborn = np.linalg.matrix_power(level * branching, int(generations))
    return radius, np.linalg.solve(identity - level * branching, identity - unborn).sum(0)


def _check_size(process: Process, plan: SamplingPlan) -> None:
    events, fixed = plan.expected_events, np.delete(plan.bounds, plan.moving).sum()
    jumps = sum(process.shares[name] @ jump_rates(law).sum(1) for name, law in process.chains.items())
    sizes = [
        (events, MAX_EVENTS, "events", "the intensities"),
        (events * (len(process.settings.covariates) + 3), MAX_VALUES, "values", "the number of covariates"),
        (fixed * plan.baseline_bound * plan.horizon, MAX_CANDIDATES, "thinning candidates", "the bounds"),
        (jumps * plan.horizon, MAX_STEPS, "jumps of Markov chains", "their rates"),
        (
            plan.horizon / plan.step,
            MAX_STEPS,
            "steps along an unbounded intensity",
            "it with min(..., limit)",
        ),
    ]
    for size, limit, what, remedy in sizes:
        if not size * process.settings.windows <= limit:
            raise SimulationError(
                f"The simulation needs about {size * process.settings.windows:.3g} {what}; the limit is {limit:,}. "
                f"Shorten simulation.horizon ({plan.horizon:g}), or lower {remedy}."
            )
