"""A fitted amount: a network from the features of an event to the parameters of a mixture."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from safetensors.torch import save_file
from torch import Tensor, nn

from hawkesdl.learners.outcomes.amount.features import AmountEncoder, FeatureRecipe
from hawkesdl.learners.outcomes.amount.linear import LinearFit
from hawkesdl.learners.outcomes.amount.mixture import Distribution, Mixture
from hawkesdl.models.forward.chances import chance
from hawkesdl.models.forward.interface import Reads
from hawkesdl.models.forward.settings import ForecastSettings
from hawkesdl.models.outcomes import OutcomeHead, Replay
from hawkesdl.models.step import Event, Past
from hawkesdl.models.tracing.torch_calls import call
from hawkesdl.settings import Settings

SAVED, WEIGHTS = "amount.json", "weights.safetensors"
LEVELS = {"q05": 0.05, "q50": 0.5, "q95": 0.95}

_MOST_SPREADS = 6
_ROWS_AT_ONCE = 1 << 13


class SavedAmount(Settings):
    """centers, spreads: of the inputs. constant: the best mixture and parameters that read nothing.

    linear: the fit to which each member adds. without_labels: those that stand in for it, for each `hidden_labels`.
    large_sizes: those of which a forecast gives the chance by default.
    """

    mixture: Mixture
    constant: tuple[Mixture, tuple[float, ...]] | None = None
    linear: LinearFit = LinearFit(intercepts=())
    without_labels: tuple[LinearFit, ...] = ()
    features: FeatureRecipe = FeatureRecipe()
    centers: tuple[float, ...] = ()
    spreads: tuple[float, ...] = ()
    members: int = 0
    width: int = 0
    large_sizes: tuple[float, ...] = ()

    def standardised(self, inputs: Any) -> Any:
        """What is not known counts as average."""
        scores = ((inputs - np.array(self.centers)) / np.array(self.spreads)).clip(-_MOST_SPREADS, _MOST_SPREADS)
        return np.where(np.isnan(inputs), 0, scores).astype(np.float32)

    def spikes(self, moving: Any) -> Any:
        atoms = np.broadcast_to(self.mixture.atoms, (*moving.shape[:-1], len(self.mixture.atoms)))
        moving = np.where(moving > self.mixture.scale.edge, moving, np.nan)
        return np.concatenate([atoms, self.mixture.rounded(moving, self.mixture.resolution)], moving.ndim - 1)

    def network(self) -> nn.ModuleList:
        return nn.ModuleList(
            Member(len(self.centers), self.width, len(self.linear.intercepts)) for _ in range(self.members)
        )


class Member(nn.Module):
    """A linear function and a small network side by side. Both start at 0."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.first = nn.Linear(inputs, width)
        self.hidden = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.linear, self.last = nn.Linear(inputs, outputs), nn.Linear(width, outputs, bias=False)
        for parameter in (*self.linear.parameters(), self.last.weight):
            nn.init.zeros_(parameter)

    def forward(self, inputs: Tensor) -> Tensor:
        return self.linear(inputs) + self.last(self.hidden(self.first(inputs)))

    def input_sizes(self) -> Tensor:
        """The sum of the squares of each input's weights."""
        return self.linear.weight.square().sum(0) + self.first.weight.square().sum(0)


class AmountHead(OutcomeHead):
    kind, uniforms = "amount", 2

    def __init__(self, saved: SavedAmount, members: nn.ModuleList, reads: Reads, strict: bool) -> None:
        self.saved, self.members, self.reads, self.strict = saved, members, reads, strict
        self.encoder = AmountEncoder(saved.features, reads, strict)
        self.label, self.blurred = reads.outcomes[0].name, self.encoder.blurred
        self.outputs = tuple(f"{self.label}_{name}" for name in ("mean", *LEVELS))

    def start(self) -> Past:
        return self.encoder.start()

    def update(self, seen: Past, whole: Past, event: Event) -> Past:
        return self.encoder.update(seen, whole, event)

    def summarise(self, past: Past, event: Event) -> np.ndarray:
        distribution = Distribution(self.saved.mixture, *self._parameters(past, event))
        return np.concatenate([distribution.mean(), distribution.quantiles(np.array(list(LEVELS.values())))])

    def draw(self, past: Past, event: Event, uniforms: np.ndarray) -> np.ndarray:
        return Distribution(self.saved.mixture, *self._parameters(past, event)).draw(uniforms)

    def chances_up_to(self, replay: Replay, sizes: np.ndarray) -> np.ndarray:
        """Of an amount that is at most each of these sizes, as (events, sizes)."""
        return replay(lambda *known: Distribution(self.saved.mixture, *self._parameters(*known)).chance_up_to(sizes))

    def score(self, replay: Replay, values: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
        """A value's rank is drawn from within its cell. The `constant` score is that of a head that reads nothing."""
        assert self.saved.constant is not None
        mixture, values = self.saved.mixture, values[:, 0]

        def described(past: Past, event: Event) -> np.ndarray:
            parameters, spikes = self._parameters(past, event)
            distribution = Distribution(mixture, parameters, spikes)
            cell = mixture.rounded(event.outcomes, mixture.resolution) + mixture.cell * np.array([-0.5, 0.49])
            return np.concatenate(
                [distribution.mean(), distribution.chance_up_to(cell), spikes, parameters.reshape(-1)]
            )

        spike_count = len(mixture.atoms) + self.saved.features.moving_spikes
        means, below, up_to, spikes, parameters = np.hsplit(replay(described), [1, 2, 3, 3 + spike_count])
        parameters = parameters.reshape(len(values), -1, len(self.saved.linear.intercepts))
        constant_mixture, intercepts = self.saved.constant
        constants, atoms = np.tile(intercepts, (len(values), 1, 1)), spikes[:, : len(mixture.atoms)]
        return pd.DataFrame(
            {
                "log_likelihood": _log_densities(mixture, parameters, values, spikes),
                "constant_log_likelihood": _log_densities(constant_mixture, constants, values, atoms),
                "squared_error": (values - means[:, 0]) ** 2,
                "rank": (below + rng.random(below.shape) * (up_to - below))[:, 0],
            }
        )

    def tally_size(self, settings: ForecastSettings) -> int:
        return 1 + len(self._large_sizes(settings))

    def tally(self, values: np.ndarray, settings: ForecastSettings) -> tuple[np.ndarray, np.ndarray]:
        """The total, and the number of events above each size."""
        terms = np.hstack([values, values > np.array(self._large_sizes(settings))])
        return np.arange(terms.shape[1]), terms

    def forecast(self, sums: np.ndarray, observed: np.ndarray, settings: ForecastSettings) -> pd.DataFrame:
        sizes = self._large_sizes(settings)
        quantiles = np.quantile(sums, list(LEVELS.values()), axis=0, method="inverted_cdf")
        return pd.DataFrame(
            {
                "column": self.label,
                "series": ["total", *["events above"] * len(sizes)],
                "above": [np.nan, *sizes],
                "expected": sums.mean(0),
                "probability": chance((sums > 0).mean(0), len(sums)),
                **dict(zip(LEVELS, quantiles, strict=True)),
                "observed": observed,
            }
        )

    def summary(self) -> dict[str, Any]:
        saved = self.saved
        reads = "the past" if saved.features.history else "the present" if saved.centers else "nothing"
        return {"resolution": saved.mixture.resolution, "depends_on": reads}

    def save(self, folder: Path) -> None:
        (folder / SAVED).write_text(self.saved.model_dump_json(), encoding="utf-8")
        save_file(self.members.state_dict(), folder / WEIGHTS)

    def _parameters(self, past: Past, event: Event) -> tuple[Any, Any]:
        """Those of each member, and the spikes."""
        parameters = np.array([self.saved.linear.intercepts])
        if self.saved.centers:
            inputs = self.encoder.inputs(past, event)
            row = self.saved.standardised(inputs)[None]
            parameters = self.saved.linear.parameters(row)
            for hidden, linear in zip(self.saved.features.hidden_labels, self.saved.without_labels, strict=True):
                parameters = np.where(np.isnan(inputs[hidden][:1]), linear.parameters(row), parameters)
        if len(self.members):
            outputs = [call(member, row, device=torch.device("cpu"), by_row=True) for member in self.members]
            parameters = parameters + np.concatenate(outputs).astype(float)
        return parameters, self.saved.spikes(self.encoder.moving_spikes(past, event))

    def _large_sizes(self, settings: ForecastSettings) -> tuple[float, ...]:
        return settings.above.get(self.columns[0], self.saved.large_sizes)


def _log_densities(mixture: Mixture, parameters: np.ndarray, values: np.ndarray, spikes: np.ndarray) -> np.ndarray:
    logs = np.empty(len(values))
    for first in range(0, len(values), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        targets = torch.tensor(mixture.targets(values[rows], spikes[rows]))
        by_member = targets[:, None].expand(-1, parameters.shape[1], -1)
        logs[rows] = mixture.log_densities(torch.tensor(parameters[rows]), by_member).logsumexp(1)
    return mixture.with_outside(logs - np.log(parameters.shape[1]), values)
