"""What one would fit without hawkesdl. Each peer maps standardised inputs and labels to a function of new inputs.

python benchmarks/peers.py PEER METHOD FOLDER X Y   fits FOLDER/events.parquet, prints the clock, writes predictions
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

Predict = Callable[[np.ndarray], np.ndarray]


def plain(inputs: np.ndarray, labels: np.ndarray) -> Predict:
    """The paper's 8 x 64 network: Adam, batches of 512, and a stop after 5 epochs without gain on the last tenth."""
    import torch
    from torch.nn import LeakyReLU, Linear, Sequential, functional

    torch.manual_seed(0)
    inner = [module for _ in range(8) for module in (LeakyReLU(), Linear(64, 64))]
    network = Sequential(Linear(inputs.shape[1], 64), *inner, Linear(64, int(labels.max())))
    adam, cut = torch.optim.Adam(network.parameters()), len(labels) * 9 // 10
    x, y = torch.tensor(inputs).float(), torch.tensor(labels)

    def logits(rows: torch.Tensor) -> torch.Tensor:
        return functional.pad(network(rows), (1, 0))

    checkpoints: list[tuple[float, int, torch.Tensor]] = []
    while len(checkpoints) < 100 and (not checkpoints or len(checkpoints) - min(checkpoints)[1] <= 5):
        for rows in torch.randperm(cut).split(512):
            functional.cross_entropy(logits(x[rows]), y[rows]).backward()
            adam.step()
            adam.zero_grad()
        with torch.no_grad():
            loss = functional.cross_entropy(logits(x[cut:]), y[cut:]).item()
            checkpoints.append((loss, len(checkpoints), torch.nn.utils.parameters_to_vector(network.parameters())))
    torch.nn.utils.vector_to_parameters(min(checkpoints)[2], network.parameters())
    return torch.no_grad()(lambda query: logits(torch.tensor(query).float()).double().softmax(1).numpy())


def boosted(inputs: np.ndarray, labels: np.ndarray) -> Predict:
    """LightGBM, stopped on the last tenth. Small trees suit up to three covariates better than its default."""
    import lightgbm

    cut, leaves = len(labels) * 9 // 10, 8 if inputs.shape[1] <= 3 else 31
    options = dict(objective="multiclass", num_class=labels.max() + 1, num_leaves=leaves, min_data_in_leaf=100)  # noqa: C408
    options |= {"early_stopping_round": 20, "num_iterations": 2000, "verbosity": -1}
    train, check = (lightgbm.Dataset(inputs[part], labels[part]) for part in (slice(cut), slice(cut, None)))
    return lightgbm.train(options, train, valid_sets=[check]).predict


def tuned(inputs: np.ndarray, labels: np.ndarray) -> Predict:
    """LightGBM at the best of three regularised settings on the last fifth, refitted on all rows, as in `compare`."""
    from hawkesdl.learners.boosting import TunedBooster

    return TunedBooster().fit(inputs, labels).predict_proba


def tuned_mean(inputs: np.ndarray, values: np.ndarray) -> Predict:
    """The same tuning, by least squares."""
    from hawkesdl.learners.boosting import TunedBooster

    return TunedBooster().trained(inputs, values, {"objective": "regression"}).predict


def linear(inputs: np.ndarray, labels: np.ndarray) -> Predict:
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(max_iter=500).fit(inputs, labels).predict_proba


def spline(inputs: np.ndarray, labels: np.ndarray) -> Predict:
    """Cubic tensor P-splines on binned counts, smoothed by the Fellner-Schall update. One or two covariates."""
    from scipy.interpolate import BSpline
    from scipy.linalg import block_diag
    from scipy.special import softmax

    flat, free = inputs.shape[1] == 1, labels.max()
    size, bins = (40, 200) if flat else (12, 32)
    knots = 7 * (np.arange(-3, size + 1) / (size - 3) - 0.5)

    def design(points: np.ndarray) -> np.ndarray:
        first, *second = (BSpline.design_matrix(axis.clip(-3.499, 3.499), knots, 3).toarray() for axis in points.T)
        return np.einsum("ri,rj->rij", first, *second).reshape(len(first), -1) if second else first

    def shares(basis: np.ndarray) -> np.ndarray:
        return softmax(np.insert(basis @ weights.T, 0, 0, axis=1), 1)

    cell = pd.factorize(((inputs / 7.4 + 0.5) * bins).astype(int).clip(0, bins - 1) @ bins ** np.arange(2 - flat))[0]
    totals = np.bincount(cell)
    counts = np.column_stack([np.bincount(cell, labels == label) for label in range(1, free + 1)])
    basis = design(np.column_stack([np.bincount(cell, axis) / totals for axis in inputs.T]))
    bend, eye, terms = np.diff(np.eye(size), 2).dot(np.diff(np.eye(size), 2).T), np.eye(size), basis.shape[1]
    penalties = np.array([bend] if flat else [np.kron(bend, eye), np.kron(eye, bend)])
    weights, smoothing = np.zeros((free, terms)), np.full((free, len(penalties)), 10.0)
    for _ in range(12):
        p, priors = shares(basis)[:, 1:], np.einsum("cp,pij->cij", smoothing, penalties) + 1e-6 * np.eye(terms)
        spread = totals[:, None, None] * p[:, :, None] * (np.eye(free) - p[:, None])
        information = np.block([[basis.T * pair @ basis for pair in row] for row in spread.transpose(1, 2, 0)])
        covariance = np.linalg.inv(information + block_diag(*priors))
        score = (counts - totals[:, None] * p).T @ basis - np.einsum("cij,cj->ci", priors, weights)
        weights += (covariance @ score.ravel()).reshape(free, terms)
        learned = np.linalg.inv(priors) - np.einsum("cicj->cij", covariance.reshape(free, terms, free, terms))
        roughness = np.einsum("cpi,ci->cp", np.einsum("pij,cj->cpi", penalties, weights), weights) + 1e-12
        smoothing = (smoothing * np.einsum("cij,pij->cp", learned, penalties).clip(1e-3) / roughness).clip(1e-3, 1e7)
    return lambda query: shares(design(query))


PEERS = {peer.__name__: peer for peer in (plain, boosted, tuned, linear, spline)}


def fit_peer(
    name: str, method: str, events: pd.DataFrame, x: list[str], y: list[str]
) -> Callable[[pd.DataFrame], np.ndarray]:
    """The peer on the method's heads. It predicts the classes in the order of type, then mark."""

    def head(rows: pd.DataFrame, columns: list[str], labels: pd.Series) -> Callable[[pd.DataFrame], np.ndarray]:
        center, scale = rows[columns].mean(), rows[columns].std().replace(0, 1)
        predict = PEERS[name](((rows[columns] - center) / scale).to_numpy(float), labels.to_numpy(int))
        return lambda query: predict(((query[columns] - center) / scale).to_numpy(float))

    if method == "one-step":
        return head(events, list(dict.fromkeys(x + y)), 2 * events["type"] + events["mark"])
    types = head(events, x, events["type"])
    if "mark" not in events:
        return types
    marks = [head(rows, y, rows["mark"]) for _, rows in events.groupby("type")]
    return lambda query: (types(query)[:, :, None] * np.stack([mark(query) for mark in marks], 1)).reshape(
        len(query), -1
    )


if __name__ == "__main__":
    peer, method, folder, *covariates = sys.argv[1:]
    fitted = fit_peer(
        peer, method, pd.read_parquet(Path(folder, "events.parquet")), *(c.split(",") for c in covariates)
    )
    print(time.time())
    predicted = pd.DataFrame(fitted(pd.read_parquet(Path(folder, "states.parquet"))))
    predicted.rename(columns=str).to_parquet(Path(folder, "predicted.parquet"))
