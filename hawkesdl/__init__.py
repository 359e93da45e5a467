"""Deep learning of point processes: simulate, fit and evaluate models of marked event streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hawkesdl.errors import HawkesError as HawkesError
    from hawkesdl.experiments.configuration.config import Config as Config
    from hawkesdl.experiments.configuration.config import load_config as load_config
    from hawkesdl.experiments.data.datasets import Dataset as Dataset
    from hawkesdl.experiments.data.ingesting import ingest as ingest
    from hawkesdl.experiments.data.simulating import simulate as simulate
    from hawkesdl.experiments.data.sources import read_events as read_events
    from hawkesdl.experiments.fits.fitted import Fit as Fit
    from hawkesdl.experiments.fits.fitting import fit as fit
    from hawkesdl.experiments.loading import load as load
    from hawkesdl.experiments.reports.reporting import report as report
    from hawkesdl.experiments.scoring.comparing import compare as compare
    from hawkesdl.experiments.scoring.evaluating import evaluate as evaluate
    from hawkesdl.experiments.sweeps.sweeping import sweep as sweep

__version__ = "0.1.0"

# Each name is imported when first used, so that `import hawkesdl` and `--help` load nothing heavy.
_HOMES = {
    "Config": "experiments.configuration.config",
    "Dataset": "experiments.data.datasets",
    "Fit": "experiments.fits.fitted",
    "HawkesError": "errors",
    "compare": "experiments.scoring.comparing",
    "evaluate": "experiments.scoring.evaluating",
    "fit": "experiments.fits.fitting",
    "ingest": "experiments.data.ingesting",
    "load": "experiments.loading",
    "load_config": "experiments.configuration.config",
    "read_events": "experiments.data.sources",
    "report": "experiments.reports.reporting",
    "simulate": "experiments.data.simulating",
    "sweep": "experiments.sweeps.sweeping",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hawkesdl' has no attribute {name!r}")
        return getattr(import_module(f"hawkesdl.{_HOMES[name]}"), name)
