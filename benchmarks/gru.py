"""A small GRU with a mixture of log-normal waits (Shchur et al., arXiv:1909.12127), as a peer.

`python benchmarks/gru.py TRAIN TEST` prints the time at which training ended, and the test log-likelihood per event.
"""

import json
import sys
import time
from copy import deepcopy

import numpy as np
import pandas as pd
import torch
from torch import distributions, nn

PIECE, BATCH, EPOCHS, COMPONENTS = 100, 32, 15, 16
PADDING = -1


def sequences(table: pd.DataFrame, most: int | None = None) -> tuple[torch.Tensor, torch.Tensor]:
    """Log waits and types, as (sequences, events). A long window is cut, and each piece opens with the last's end."""
    pieces = []
    for _, window in table.groupby("window", sort=False):
        logs = np.log(np.diff(window["time"], prepend=np.nan).clip(1e-9))
        rows, size = torch.tensor(np.column_stack([logs, window["type"]])).float(), most or len(window)
        pieces += [rows[start : start + size + 1] for start in range(0, len(window) - 1, size)]
    padded = nn.utils.rnn.pad_sequence(pieces, batch_first=True, padding_value=PADDING)
    return padded[..., 0].nan_to_num(), padded[..., 1].long()


class Gru(nn.Module):
    def __init__(self, kinds: int, logs: torch.Tensor) -> None:
        super().__init__()
        self.centre, self.spread = logs.mean(), logs.std()
        self.places = (logs.quantile(torch.linspace(0.01, 0.99, COMPONENTS)) - self.centre) / self.spread
        self.embed_type, self.embed_wait = nn.Embedding(kinds + 1, 16), nn.Linear(1, 16)
        self.cell, self.hidden = nn.GRU(33, 32, batch_first=True), nn.Linear(48, 64)
        self.law, self.timing = nn.Linear(64, 3 * COMPONENTS), nn.Linear(1, 64)
        self.choice = nn.Sequential(nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, kinds))
        self.law.weight.data.mul_(0.1)

    def forward(self, logs: torch.Tensor, types: torch.Tensor) -> torch.Tensor:
        """The mean log-likelihood of the events after each sequence's first."""
        opens = (torch.arange(logs.shape[1]) == 0).expand_as(logs)[..., None]
        scaled, labels = ((logs - self.centre) / self.spread)[..., None] * ~opens, self.embed_type(types + 1)
        states = self.cell(torch.cat([labels, self.embed_wait(scaled).tanh(), opens], 2))[0]
        real = types[:, 1:] != PADDING
        pasts = nn.functional.silu(self.hidden(torch.cat([states, labels], 2)[:, :-1][real]))
        waits, (logits, means, spreads) = scaled[:, 1:][real], self.law(pasts).chunk(3, 1)
        normal = distributions.Normal(means + self.places, (spreads - 1).clamp(-4, 2).exp(), validate_args=False)
        of_time = (logits.log_softmax(1) + normal.log_prob(waits)).logsumexp(1) - logs[:, 1:][real] - self.spread.log()
        surprise = nn.functional.cross_entropy(self.choice(pasts + self.timing(waits).tanh()), types[:, 1:][real])
        return of_time.mean() - surprise


def main(training: str, test: str) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    logs, types = sequences(pd.read_parquet(training), PIECE)
    cut = len(logs) * 7 // 8
    model = Gru(int(types.max()) + 1, logs[:cut, 1:][types[:cut, 1:] != PADDING])
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.01, EPOCHS * -(-cut // BATCH), pct_start=0.1)
    checks = []
    for _ in range(EPOCHS):
        for rows in torch.randperm(cut).split(BATCH):
            optimiser.zero_grad()
            model(logs[rows], types[rows]).neg().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
            schedule.step()
        with torch.no_grad():
            checks.append((model(logs[cut:], types[cut:]).item(), deepcopy(model)))
    ended, best = time.time(), max(checks, key=lambda check: check[0])[1]
    with torch.no_grad():
        print(json.dumps({"ended": ended, "log_likelihood": best(*sequences(pd.read_parquet(test))).item()}))


if __name__ == "__main__":
    main(*sys.argv[1:])
