"""The `simulation` section of a config: a marked process, described by formulas."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from hawkesdl.settings import Settings

MAX_COVARIATES = 100
MAX_STATES = 200
MAX_WINDOWS = 100_000
MAX_KERNELS = 200
FUNCTION_PREFIX = "<Python function"
REST = "rest"


def _formula(value: Any) -> Any:
    if isinstance(value, bool) or not (isinstance(value, str | int | float) or callable(value)):
        raise ValueError("must be a number, a formula such as '2 + tanh(x0)', or a Python function")
    return value


def _written(formula: Any) -> Any:
    if callable(formula):
        return f"{FUNCTION_PREFIX} {getattr(formula, '__name__', 'object')}: cannot be rebuilt from this config>"
    return formula


def _label(value: Any) -> int | str:
    if isinstance(value, bool) or not isinstance(value, int | str) or value == "":
        raise ValueError("a label is an integer or text; put yes, no, on, off, null and decimals in quotes")
    # JSON and --set spell the label 1 as "1".
    return int(value) if isinstance(value, str) and re.fullmatch(r"0|-?[1-9][0-9]{0,17}", value) else value


def _state(value: Any) -> int | float | str:
    if isinstance(value, bool) or not (
        isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 1e15)
    ):
        raise ValueError("a state is a finite number or text; put yes, no, on, off and null in quotes")
    return value


FormulaSource = Annotated[str | float | Callable[..., Any], PlainValidator(_formula), PlainSerializer(_written)]
Label = Annotated[int | str, PlainValidator(_label)]
State = Annotated[int | float | str, PlainValidator(_state)]


class OrnsteinUhlenbeck(Settings):
    """dX = reversion * (mean - X) dt + volatility dB, started from its stationary law."""

    kind: Literal["ornstein-uhlenbeck"] = Field(
        "ornstein-uhlenbeck", description="`ornstein-uhlenbeck` or `markov-chain`. Default: required."
    )
    reversion: float = Field(gt=0, description="Ornstein-Uhlenbeck: the speed of mean reversion, per second.")
    mean: float = Field(0.0, description="Ornstein-Uhlenbeck: the long-run mean.")
    volatility: float = Field(gt=0, description="Ornstein-Uhlenbeck: the volatility.")

    @property
    def spread(self) -> float:
        """The stationary standard deviation."""
        return self.volatility / (2 * self.reversion) ** 0.5


class MarkovChain(Settings):
    """A continuous-time chain, started from its stationary law."""

    kind: Literal["markov-chain"] = Field(
        "markov-chain", description="`ornstein-uhlenbeck` or `markov-chain`. Default: required."
    )
    states: tuple[State, ...] = Field(
        min_length=1, max_length=MAX_STATES, description="Markov chain: its states, all numbers or all text."
    )
    rates: tuple[tuple[float, ...], ...] = Field(
        description="Markov chain: jumps per second, from each row's state to each column's."
    )

    @property
    def is_text(self) -> bool:
        return isinstance(self.states[0], str)

    @model_validator(mode="after")
    def _check(self) -> Self:
        size = len(self.states)
        if len(set(self.states)) < size or any(isinstance(state, str) != self.is_text for state in self.states):
            raise ValueError(f"states {list(self.states)} must all differ, and be all numbers or all text")
        if len(self.rates) != size or any(len(row) != size for row in self.rates):
            raise ValueError(f"rates must have {size} rows of {size} numbers, one for each state")
        for index, row in enumerate(self.rates):
            leaving = row[:index] + row[index + 1 :]
            if min(leaving, default=0) < 0 or (row[index] != 0 and abs(sum(row)) > 1e-6 * sum(leaving)):
                raise ValueError(
                    f"the rates from state {self.states[index]!r}, {list(row)}, are jumps per second, not "
                    "probabilities: none is negative, and the diagonal is 0 or minus the sum of the others"
                )
        return self


class Kernel(Settings):
    """An event of the source adds branching * decay * exp(-decay * age) to the intensity."""

    source: Label = Field(description="The type whose events excite this one.")
    mark: Label | None = Field(None, description="Only source events with this mark excite. Default: any.")
    branching: float = Field(ge=0, description="The mean number that one event triggers directly.")
    decay: float = Field(ge=1e-9, le=1e8, description="The decay rate, per second.")
    spread: float | None = Field(
        None, gt=0, description="The standard deviation around the source's place. Default: as in `place`."
    )


class PlaceSettings(Settings):
    law: Literal["normal", "uniform"] = Field("normal", description="The distribution of each coordinate.")
    x: FormulaSource = Field(0, description="The centre's `outcome_x`, as a formula.")
    y: FormulaSource = Field(0, description="Its `outcome_y`.")
    scale: FormulaSource = Field(1, description="The standard deviation or, for `uniform`, half the square's side.")


class AmountSettings(Settings):
    """location + scale * X, for an X of the standard law. A lognormal amount is the exponential of a normal one."""

    law: Literal["normal", "lognormal", "student", "exponential", "pareto"] = Field(description="Its distribution.")
    location: FormulaSource = Field(0, description="A formula. For `lognormal`, the log's mean.")
    scale: FormulaSource = Field(1, description="A formula. For `lognormal`, the log's spread.")
    shape: float | None = Field(None, gt=0, description="The tail index of `student` and `pareto`.")
    step: float = Field(0, ge=0, description="Round amounts to multiples of this.")
    repeat: float = Field(0, ge=0, lt=1, description="The chance that a rounded amount repeats the one before.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.shape is None) == (self.law in ("student", "pareto")):
            raise ValueError("give a shape for the laws student and pareto, and for no other")
        if self.repeat and not self.step:
            raise ValueError("an exact repeat has no density, so `repeat` needs a `step`")
        return self


class TypeSettings(Settings):
    intensity: FormulaSource = Field(description="Events per second, as a formula of the covariates.")
    bound: float | None = Field(None, gt=0, description="An upper bound on `intensity`. Default: derived.")
    marks: dict[Label, FormulaSource] | None = Field(
        None, min_length=1, description=f"Each mark's probability, as a formula. One may be `{REST}`."
    )
    excitation: tuple[Kernel, ...] = Field(
        (), max_length=MAX_KERNELS, description="Exponential kernels that add to `intensity`."
    )
    amounts: dict[str, AmountSettings] = Field({}, max_length=20, description="The law of each `outcome_*` column.")
    place: PlaceSettings | None = Field(None, description="Where the untriggered events fall.")


class SimulationSettings(Settings):
    horizon: float = Field(gt=0, le=1e12, description="The length of each window, in seconds.")
    windows: int = Field(1, ge=1, le=MAX_WINDOWS, description="The number of independent realisations.")
    covariates: dict[str, Annotated[OrnsteinUhlenbeck | MarkovChain, Field(discriminator="kind")]] = Field(
        {}, max_length=MAX_COVARIATES, description="Independent covariate processes, by name."
    )
    baseline: FormulaSource = Field(1, description="The factor common to all types, as a formula of `t`.")
    baseline_bound: float | None = Field(None, gt=0, description="An upper bound on `baseline`. Default: derived.")
    types: dict[Label, TypeSettings] = Field(min_length=1, description="The event types, by label.")

    @property
    def rebuildable(self) -> bool:
        """False if a Python function stands for a formula, as a saved config only names it."""
        sources = [self.baseline]
        for settings in self.types.values():
            sources += [settings.intensity, *(settings.marks or {}).values()]
            sources += [part for amount in settings.amounts.values() for part in (amount.location, amount.scale)]
            sources += [settings.place.x, settings.place.y, settings.place.scale] if settings.place else []
        return not any(callable(source) or str(source).startswith(FUNCTION_PREFIX) for source in sources)
