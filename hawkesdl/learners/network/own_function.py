"""The function of a head that is made of a user's own modules: how they are built, checked, saved and restored."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hawkesdl.errors import ConfigError, RunError
from hawkesdl.learners.network.modules import HeadModule
from hawkesdl.learners.training.workers import seeded
from hawkesdl.models.heads import Head

_PROBE_ROWS = 32
_TOLERANCE = 2e-3  # of an output; above the rounding of any device


@dataclass(frozen=True)
class Factory:
    """make: from the numbers of inputs and outputs to a module."""

    name: str
    make: Callable[[int, int], Any]

    def build(self, head: Head, probe: Tensor, seed: int) -> nn.Module:
        """A module of the head's own, on the device of `probe`, which is (rows, inputs)."""
        rows, inputs = probe.shape
        call = f"{self.name}({inputs}, {head.outputs})"
        rule = (
            f"The head {head.name!r} needs an nn.Module from (rows, {inputs}) to (rows, {head.outputs}). Give a class "
            "or function that makes one from the numbers of inputs and outputs."
        )
        try:
            with seeded(seed, probe.device), torch.no_grad():
                # A copy, so that heads share no weights and the user's own objects are never changed.
                module = deepcopy(self.make(inputs, head.outputs))
                if not isinstance(module, nn.Module):
                    raise TypeError(f"it returned a {type(module).__name__}")
                outputs = module.to(probe).eval()(probe.clone())  # this also gives lazy layers their shape
        except Exception as error:
            raise ConfigError(f"{call} failed with {type(error).__name__}: {error}. {rule}") from error
        if not isinstance(outputs, Tensor) or outputs.shape != (rows, head.outputs):
            given = f"the shape {tuple(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs).__name__
            raise ConfigError(f"{call} returns {given} for {rows} rows. {rule}")
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise ConfigError(f"{call} has no parameters to train. Keep layers in attributes or an nn.ModuleList.")
        if not all(isinstance(value, Tensor) for value in module.state_dict().values()):
            raise ConfigError(f"The state_dict of {call} holds more than tensors, which is all that a run can save.")
        self.check_rows_apart(module, probe)
        return module

    @torch.no_grad()
    def check_rows_apart(self, module: nn.Module, probe: Tensor) -> None:
        """A module that mixes rows would read later events."""
        together = module(probe.clone())
        apart = torch.cat([module(half) for half in probe.clone().chunk(2)])
        if not _agree(together, apart):
            raise ConfigError(
                f"In eval mode, what {self.name} gives for a row depends on the other rows or on chance, so it could "
                "read later events. Treat each row alone; give dropout `training=self.training`, and let batch norm "
                "track its running statistics."
            )


def probe_for(inputs: int, device: torch.device) -> Tensor:
    """Made-up rows on which to try a module."""
    return torch.randn(_PROBE_ROWS, inputs, generator=torch.Generator().manual_seed(0)).to(device)


def _agree(first: Tensor, second: Tensor) -> bool:
    return torch.allclose(first, second, rtol=_TOLERANCE, atol=_TOLERANCE, equal_nan=True)


@dataclass(frozen=True, eq=False)
class OwnFunction:
    """A HeadFunction. seeds: those that built the members, and so any random tensors that they do not save."""

    head: Head
    module: HeadModule
    seeds: list[int]
    probe: Tensor

    @torch.no_grad()
    def log_rates(self, inputs: np.ndarray) -> np.ndarray:
        outputs = self.module(torch.from_numpy(inputs).T.to(self.probe))
        return self.head.contrast.log_rates(outputs.T[None].double())[0].cpu().numpy()

    def as_module(self) -> HeadModule:
        return deepcopy(self.module)

    @torch.no_grad()
    def saved(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        trial = {"probe": self.probe, "answers": self.module(self.probe)}
        return {"seeds": self.seeds}, self.module.state_dict() | trial

    @classmethod
    def restore(cls, factory: Factory, head: Head, entry: dict[str, Any], tensors: dict[str, Tensor]) -> "OwnFunction":
        probe, answers = tensors.pop("probe"), tensors.pop("answers")
        members = [factory.build(head, probe, seed) for seed in entry["seeds"]]
        module = HeadModule(members, tensors["shares"], tensors["offset"]).eval()
        mismatch = f"{factory.name} is not the network that this fit was trained with"
        remedy = "Give that network, with the same arguments, or fit again."
        try:
            module.load_state_dict(tensors)
        except RuntimeError as error:
            raise RunError(f"{mismatch}: its weights have other names or shapes. {remedy}") from error
        with torch.no_grad():
            if not _agree(module(probe), answers):
                raise RunError(f"{mismatch}: with the saved weights, it gives other outputs. {remedy}")
        return cls(head, module, entry["seeds"], probe)
