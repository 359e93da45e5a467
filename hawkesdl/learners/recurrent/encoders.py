"""Running an encoder: its state, the check that it cannot see ahead, and a pass over whole windows."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from hawkesdl.errors import ConfigError
from hawkesdl.learners.recurrent.network import Architecture, Encoder, Member, MemberSpec, State
from hawkesdl.learners.training.workers import seeded

_BLOCK = 32_768  # steps that are encoded at a time
_LONGEST_LOG_MEMORY = 4
_CONTRACT = (
    "An encoder is built and called as torch.nn.LSTM is: encoder(inputs, width), then outputs, state = module(values, "
    "state), from (steps, sequences, inputs) to (steps, sequences, width). The state is None at first, and after that "
    "a tensor or a tuple of them, each of one size, with the sequences on its second axis. A network.depth above 1 "
    "is passed as num_layers."
)


def lstm(inputs: int, width: int, num_layers: int = 1) -> nn.LSTM:
    """Build the default encoder. Its cells start with memories of one to dozens of steps, which are slow to learn."""
    module, logs = nn.LSTM(inputs, width, num_layers), torch.linspace(0, _LONGEST_LOG_MEMORY, width)
    for layer in range(num_layers):
        biases = module.get_parameter(f"bias_hh_l{layer}").data
        biases[: 2 * width] += torch.cat([-logs, logs])  # the input and forget gates
    return module


def build_member(architecture: Architecture, spec: MemberSpec, encoder: Encoder, device: torch.device) -> Member:
    """Build a member, and check that its encoder reads neither later steps nor other windows."""
    if architecture.layers > 1:
        encoder = partial(encoder, num_layers=architecture.layers)
    with seeded(spec.seed, device), torch.no_grad():
        values = torch.randn(6, 3, architecture.width).to(device)
        try:
            member = Member(architecture, spec, encoder).to(device).eval()
            whole = member.encoder(values, None)[0]
            first, state = member.encoder(values[:2, :2], zero_state(member, 2))
            second, state = member.encoder(values[2:, :2], state)
            fits = whole.shape == values.shape and _shapes(state) == _shapes(zero_state(member, 2))
            fits = fits and torch.allclose(torch.cat([first, second]), whole[:, :2], atol=2e-3)
        except Exception as error:
            raise ConfigError(f"The encoder failed with {type(error).__name__}: {error}. {_CONTRACT}") from error
    if not fits:
        raise ConfigError(
            f"The encoder gives other outputs in two calls than in one, so it could read later events. {_CONTRACT} "
            "A state of zeros must mean the same as None."
        )
    return member


@torch.no_grad()
def zero_state(member: Member, sequences: int) -> State:
    state = member.encoder(member.read.weight.new_zeros(1, 1, member.architecture.width), None)[1]
    return like(state, [part.new_zeros(len(part), sequences, *part.shape[2:]) for part in tensors_of(state)])


def tensors_of(state: State) -> list[Tensor]:
    return [state] if isinstance(state, Tensor) else list(state)


def like(state: State, tensors: list[Tensor]) -> State:
    """Pack the tensors as `state` is packed: alone, or in a tuple."""
    return tensors[0] if isinstance(state, Tensor) else tuple(tensors)


def summarise(member: Member, inputs: Tensor, codes: Tensor, edges: np.ndarray, summaries: Tensor) -> None:
    """Fill `summaries` for every step. Windows go side by side, and each drops out when it ends."""
    order = np.argsort(-np.diff(edges), kind="stable")
    starts, stops = (torch.from_numpy(ends[order]).to(inputs.device) for ends in (edges[:-1], edges[1:]))
    state = zero_state(member, len(starts))
    while active := int((starts < stops).sum()):
        starts, stops = starts[:active], stops[:active]
        state = like(state, [part[:, :active].contiguous() for part in tensors_of(state)])
        length = min(int(stops[0] - starts[0]), max(1, _BLOCK // active))
        steps = starts + torch.arange(length, device=inputs.device)[:, None]
        padded = torch.minimum(steps, stops - 1)
        outputs, state = member(inputs[padded], codes[padded], state)
        summaries[steps[steps < stops]] = outputs[steps < stops]
        starts = starts + length


def _shapes(state: State) -> list[torch.Size]:
    return [part.shape for part in tensors_of(state)]
