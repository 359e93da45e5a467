"""The learners, by name. Each is imported only when it is used, so that one never pays for another's libraries."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, get_args

from hawkesdl.errors import ConfigError, suggestion
from hawkesdl.events.chunks.source import Source
from hawkesdl.events.table import EventTable
from hawkesdl.learners.specification import Specification
from hawkesdl.models.interface import FittedModel
from hawkesdl.models.settings import AUTO, HEAD_SETTINGS, OWN_PREFIX, LearnerChoice, Method, ModelSettings

ENTRY_POINTS = "hawkesdl.networks"
USUAL = "network"  # what `auto` means, unless the fit reads the past
MIXTURE = "mixture"

READ_BY_ALL = (
    *("model.method", "model.learner", "model.ignored_columns", "training.holdout", "training.threads"),
    *(f"model.{key}" for key in (*HEAD_SETTINGS.values(), "known_after", "outcome_covariates")),
)
_OF_TYPES = ("model.type_covariates", "model.delays", "model.delay_step")
_COVARIATES = (*_OF_TYPES, "model.mark_covariates")
_HISTORY = tuple(f"history.{key}" for key in ("enabled", "scales", "by", "gap", "recent", "weights"))
_BASELINE = ("model.baseline", "model.period", "model.level")
_OF_HEADS = (*_COVARIATES, *_HISTORY, *_BASELINE, "training.device")
_DESCENT = ("network.ensemble", "training.learning_rate", "training.batch_size", "training.patience")
_SHAPE = ("network.depth", "network.width")
_OF_PLANS = (
    *("network.activation", "network.marks.depth", "network.marks.width", "network.marks.activation"),
    *("network.linear_last", "network.max_weight", "network.max_nonzero", "network.max_output"),
    *("training.plan", "training.merge"),
)
_OF_ENCODERS = (*_COVARIATES, *_BASELINE, "model.outcomes", "history.weights", "training.device")


@dataclass(frozen=True)
class Learner:
    """module: defines `fit(source, specification)` and `load(folder, model, device)`.
    reads: the config keys that it reads, beside `READ_BY_ALL`. Any other of their sections is refused.
    methods: those that it can be trained by. The first stands in for any other.
    quick: it fits in a fraction of a network's time, which a sweep's estimate allows for.
    learns_history: it reads earlier events itself, with their outcomes.
    has_kernels: it adds up the effects of earlier events, and its covariates multiply only the rest of the rate.
    resumes: it can go on from the `start` of a specification, and its models have `scalings` and a
    `history_recipe`, which is that of the history covariates that it was given.
    """

    module: str
    reads: tuple[str, ...]
    methods: tuple[Method, ...] = get_args(Method)
    quick: bool = False
    learns_history: bool = False
    has_kernels: bool = False
    resumes: bool = False

    @property
    def reads_history_covariates(self) -> bool:
        return "history.enabled" in self.reads

    def fit(self, events: EventTable | Source[Any], specification: Specification) -> FittedModel:
        """Train on all of `events`."""
        source = events if isinstance(events, Source) else Source.of(events)
        return self.imported().fit(source, specification)

    def load(self, folder: Path, model: ModelSettings, device: str) -> FittedModel:
        """Open what the fitted model's `save` wrote."""
        return self.imported().load(folder, model, device)

    def imported(self) -> ModuleType:
        return import_module(self.module)


LEARNERS = {
    "network": Learner("hawkesdl.learners.network.learner", (*_OF_HEADS, *_DESCENT, *_SHAPE, *_OF_PLANS), resumes=True),
    "linear": Learner("hawkesdl.learners.linear", _OF_HEADS, quick=True),
    "recurrent": Learner(
        "hawkesdl.learners.recurrent.learner", (*_OF_ENCODERS, *_DESCENT, *_SHAPE), learns_history=True, resumes=True
    ),
    MIXTURE: Learner(
        "hawkesdl.learners.mixture.learner",
        (*_OF_HEADS, "model.outcomes"),
        learns_history=True,
        resumes=True,
    ),
    "hawkes": Learner(
        "hawkesdl.learners.hawkes.learner",
        (*_BASELINE, *_OF_TYPES, "model.decay", "model.pairs", "history.weights"),
        methods=("likelihood",),
        quick=True,
        has_kernels=True,
    ),
}
OWN_NETWORK = Learner("hawkesdl.learners.own_network", (*_OF_HEADS, *_DESCENT))
CLASSIFIER = Learner("hawkesdl.learners.classifier", (*_COVARIATES, *_HISTORY), methods=("two-step",))


class Recurrent:
    """The recurrent learner with an encoder of the user's own, which is built and called as `torch.nn.LSTM` is."""

    def __init__(self, encoder: Callable[..., Any]) -> None:
        self.encoder = encoder
        self.__name__ = f"Recurrent({ModelSettings(learner=encoder).learner_name.removeprefix(OWN_PREFIX)})"

    def __call__(self, inputs: int, width: int, **options: Any) -> Any:
        return self.encoder(inputs, width, **options)


def find_learner(choice: LearnerChoice) -> Learner:
    """A built-in learner, a classifier, or a network of the user's own: given in Python, or installed."""
    if isinstance(choice, Recurrent):
        return LEARNERS["recurrent"]
    if is_classifier(choice):
        return CLASSIFIER
    if not isinstance(choice, str) or choice.startswith(OWN_PREFIX):
        return OWN_NETWORK
    if is_built_in(choice):
        return LEARNERS.get(choice, LEARNERS[USUAL])
    installed = entry_points(group=ENTRY_POINTS).names
    if choice not in installed:
        raise ConfigError(
            f"There is no learner {choice!r}. {suggestion(choice.lower(), [*LEARNERS, *installed])} For a network of "
            f"your own, install the package that lists it under {ENTRY_POINTS!r}, or pass it in Python as `learner`."
        )
    return OWN_NETWORK


def is_built_in(choice: object) -> bool:
    return choice in (AUTO, *LEARNERS)


def is_classifier(choice: object) -> bool:
    return hasattr(choice, "fit") and hasattr(choice, "predict_proba")


def rival_learners(choices: Iterable[LearnerChoice]) -> dict[str, LearnerChoice]:
    """Those of `choices` that are not built in, by name."""
    return {
        ModelSettings(learner=choice).learner_name: choice
        for choice in choices
        if isinstance(choice, Recurrent) or find_learner(choice) is OWN_NETWORK
    }


def network_hashes(choices: Iterable[LearnerChoice]) -> dict[str, str]:
    """Of those `choices` that are not built in, by name. The code behind a name can change between two commands."""
    return {name: OWN_NETWORK.imported().network_hash(choice) for name, choice in rival_learners(choices).items()}
