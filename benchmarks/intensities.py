"""The mixed loss on the paper's example at T = 32,000: its error, and its time beside the two-step fit's.

python benchmarks/intensities.py
"""

import numpy as np

import hawkesdl

SEEDS = range(5)
FITS = {
    "two-step": {"model.method": "two-step"},
    "mixed": {"model.method": "mixed"},
    "mixed, constant baseline": {"model.method": "mixed", "model.baseline": "constant"},
}


def main() -> None:
    samples = [hawkesdl.simulate("paper", seed=seed) for seed in SEEDS]
    print("| Fit | Median seconds | Relative RMS error: mean | Worst type and seed | Median KS p-value |")
    print("|---|---|---|---|---|")
    for name, overrides in FITS.items():
        fits = [hawkesdl.fit(sample, overrides=overrides) for sample in samples]
        cells = [f"{np.median([fit.metrics['seconds'] for fit in fits]):.2f}", "", "", ""]
        if fits[0].config.model.of_intensities:
            scores = [hawkesdl.evaluate(fit, seed=fit.config.seed).metrics for fit in fits]
            errors = np.array([list(score["intensity_errors"].values()) for score in scores])
            p_value = np.median([score["ks_p_value"] for score in scores])
            cells[1:] = f"{errors.mean():.1%}", f"{errors.max():.1%}", f"{p_value:.2g}"
        print(f"| {name} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
