"""The `model` and `intervals` sections of a config."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Number
from typing import Annotated, Any, Literal

from pydantic import Field, field_serializer, field_validator

from hawkesdl.settings import Settings

Method = Literal["one-step", "two-step", "ratio", "likelihood", "mixed"]
# A name, or a function from the numbers of inputs and outputs to a torch module.
LearnerChoice = str | Callable[..., Any]
OWN_PREFIX = "python:"
AUTO = "auto"
# Each kind of head of outcomes, which is a package in `learners.outcomes`, and the setting that names its columns.
HEAD_SETTINGS = {"amount": "amounts", "place": "place"}
_Seconds = Annotated[float, Field(gt=0)]
_SomeDelays = Annotated[tuple[_Seconds | tuple[_Seconds, _Seconds], ...], Field(min_length=1)]


class ModelSettings(Settings):
    method: Method = Field("two-step", description="What is learned.")
    learner: LearnerChoice = Field(
        AUTO,
        description="`network`, `recurrent`, `mixture`, `linear`, `hawkes` or your own. `auto` follows the data.",
    )
    type_covariates: tuple[str, ...] | None = Field(
        None, description="The covariates that the type depends on. Default: inferred."
    )
    mark_covariates: tuple[str, ...] | dict[int | str, tuple[str, ...]] | None = Field(
        None, description="Those that the mark depends on: one list, or one per type. Default: inferred."
    )
    ignored_columns: tuple[str, ...] = Field((), description="Columns to leave out.")
    outcomes: tuple[str, ...] | None = Field(
        None, description="The earlier outcomes that `recurrent` and `mixture` read. Default: inferred."
    )
    amounts: tuple[str, ...] = Field((), description="The numeric `outcome_*` columns to model (`--amount`).")
    place: tuple[str, ...] | None = Field(None, description="The two `outcome_*` columns to model as a place.")
    outcome_covariates: tuple[str, ...] | None = Field(
        None,
        description="Further covariates that modelled outcomes depend on. Default: all, if the learner reads none.",
    )
    known_after: dict[str, Annotated[float, Field(ge=0, le=1e12)]] = Field(
        {}, description="For each outcome, the seconds until it is known. Default: inferred."
    )
    delays: bool | dict[str, _SomeDelays] = Field(
        True, description="Whether to search for delays in --states, or their seconds, such as {ads: [60, [120, 600]]}."
    )
    delay_step: float | None = Field(None, gt=0, description="The seconds in one step of delay. Default: inferred.")
    baseline: Literal["auto", "constant", "periodic", "intraday"] = Field(
        "auto", description="How the rate follows the clock."
    )
    period: float | None = Field(None, gt=0, description="The baseline's period, in seconds. Default: inferred.")
    level: Literal["auto", "constant"] = Field("auto", description="Whether the background rate may vary.")
    decay: Literal["auto", "shared", "pair"] | Annotated[float, Field(gt=0)] = Field(
        "auto", description="The decay of `hawkes` kernels: `auto`, `shared`, `pair`, or a rate per second."
    )
    pairs: tuple[tuple[int | str, int | str], ...] | None = Field(
        None, description="Each [source, target] that may interact in `hawkes`, such as [[A, B]]. Default: all."
    )

    @field_validator("place", mode="before")
    @classmethod
    def _as_pair(cls, value: Any) -> Any:
        names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
        if isinstance(names, list | tuple) and len(names) not in (0, 2):
            raise ValueError("name two columns, such as outcome_x,outcome_y")
        return names

    @field_serializer("learner")
    def _by_name(self, learner: LearnerChoice) -> str:
        return self.learner_name

    @property
    def learner_name(self) -> str:
        """A run holds no code, so it keeps only the name of a network that was given in Python."""
        return self.learner if isinstance(self.learner, str) else OWN_PREFIX + _name(self.learner)

    @property
    def of_intensities(self) -> bool:
        """Whether the model also says when events come."""
        return self.method in ("likelihood", "mixed")

    @property
    def outcome_heads(self) -> list[tuple[str, tuple[str, ...]]]:
        """The kind and the columns of each head of outcomes. Each amount has a head of its own."""
        asked = {kind: getattr(self, key) for kind, key in HEAD_SETTINGS.items()}
        amounts = [("amount", (name,)) for name in asked.pop("amount")]
        return amounts + [(kind, columns) for kind, columns in asked.items() if columns]

    def without_outcome_heads(self) -> "ModelSettings":
        return self.model_copy(update=dict.fromkeys(HEAD_SETTINGS.values(), ()))

    @property
    def modelled_outcomes(self) -> list[str]:
        return [name for _, names in self.outcome_heads for name in names]

    def is_known_at_once(self, outcome: str) -> bool:
        """False where that is not sure."""
        return self.known_after.get(outcome) == 0

    @property
    def named_covariates(self) -> tuple[str, ...]:
        """Each one that is listed for the type, for a mark or for the outcomes, once."""
        marks = self.mark_covariates or ()
        lists = [self.type_covariates or (), *(marks.values() if isinstance(marks, Mapping) else [marks])]
        lists.append(self.outcome_covariates or ())
        return tuple(dict.fromkeys(name for names in lists for name in names))

    def with_covariates(self, change: Callable[[tuple[str, ...]], tuple[str, ...]]) -> "ModelSettings":
        """With each list of covariates that is set, a type's own included, passed through `change`."""

        def changed(names: Any) -> Any:
            if isinstance(names, Mapping):
                return {label: changed(of_type) for label, of_type in names.items()}
            return None if names is None else change(names)

        keys = "type_covariates", "mark_covariates"
        return self.model_copy(update={key: changed(getattr(self, key)) for key in keys})


def _name(value: object) -> str:
    """With the arguments of a `partial`, as they are all that tells the networks of one class apart."""
    if isinstance(value, partial):
        arguments = [*map(_name, value.args), *(f"{key}={_name(given)}" for key, given in value.keywords.items())]
        return f"{_name(value.func)}({', '.join(arguments)})"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_name, value))}]"
    if isinstance(value, Number | str | None):
        return str(value)
    return getattr(value, "__name__", type(value).__name__)


class IntervalSettings(Settings):
    level: float | None = Field(
        None, ge=0.5, lt=1, description="The confidence level, such as 0.9. Default: no intervals."
    )
    pairs: int = Field(8, ge=2, le=100, description="How many pairs of half-samples to refit.")
