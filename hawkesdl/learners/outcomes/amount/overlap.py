"""For amounts that are measured over a horizon, such as a price's move. Neighbouring events then share their noise.

Such an amount has far fewer independent values than events, and many weak predictors. Rows are in order of time.
"""

import numpy as np

_BLOCKS, _FOLDS = 20, 5  # of time
_PENALTIES = 10 ** np.arange(1, 7, 0.25)  # on inputs of unit size
_NEEDED_GAIN = 2  # in standard errors: slow noise often lines up by chance


def design_effects(terms: np.ndarray) -> np.ndarray:
    """For each column, the variance of its sum over what it would be if the rows were independent. At least 1."""
    terms = terms - terms.mean(0)
    sums = np.array([block.sum(0) for block in np.array_split(terms, _BLOCKS)])
    return np.maximum(np.square(sums).sum(0) / (np.square(terms).sum(0) + 1e-300), 1)


def ridge(inputs: np.ndarray, responses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Its coefficients, and each row's prediction by a fit of the other folds. All are 0 unless those clearly gain."""
    inputs, responses = inputs.astype(float), responses - responses.mean()
    squares, products = inputs.T @ inputs, inputs.T @ responses
    predictions = np.empty((len(responses), len(_PENALTIES)))
    for fold in np.array_split(np.arange(len(responses)), _FOLDS):
        rows = inputs[fold]
        predictions[fold] = rows @ _coefficients(squares - rows.T @ rows, products - rows.T @ responses[fold])
    errors = np.square(predictions - responses[:, None]).sum(0)
    best = int(errors.argmin())
    gains = np.square(responses) - np.square(predictions[:, best] - responses)
    standard_error = gains.std() * np.sqrt(len(gains) * design_effects(gains))
    if gains.sum() <= _NEEDED_GAIN * standard_error:
        return np.zeros(len(products)), np.zeros(len(responses))
    return _coefficients(squares, products)[:, best], predictions[:, best]


def _coefficients(squares: np.ndarray, products: np.ndarray) -> np.ndarray:
    """A column for each penalty."""
    values, vectors = np.linalg.eigh(squares)
    return vectors @ ((products @ vectors)[:, None] / (values[:, None] + _PENALTIES))
