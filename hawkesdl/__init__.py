"""Deep learning of point processes: simulate, fit and evaluate models of marked event streams."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hawkesdl.version import __version__ as __version__

if TYPE_CHECKING:
    from hawkesdl.config.tree import Config as Config
    from hawkesdl.config.tree import load_config as load_config
    from hawkesdl.errors import HawkesError as HawkesError
    from hawkesdl.learners.registry import Recurrent as Recurrent
    from hawkesdl.markets.top.lobster_pairs import write_lobster as write_lobster
    from hawkesdl.markets.top.names import best_quotes as best_quotes
    from hawkesdl.workflows.compare import compare as compare
    from hawkesdl.workflows.data.dataset import Dataset as Dataset
    from hawkesdl.workflows.data.inputs import read_events as read_events
    from hawkesdl.workflows.evaluate import evaluate as evaluate
    from hawkesdl.workflows.explain import explain as explain
    from hawkesdl.workflows.export import export as export
    from hawkesdl.workflows.fit import fit as fit
    from hawkesdl.workflows.fits.fitted import Fit as Fit
    from hawkesdl.workflows.forecast import forecast as forecast
    from hawkesdl.workflows.ingest import ingest as ingest
    from hawkesdl.workflows.load import load as load
    from hawkesdl.workflows.market import market as market
    from hawkesdl.workflows.rates import rates as rates
    from hawkesdl.workflows.replay import replay as replay
    from hawkesdl.workflows.report import report as report
    from hawkesdl.workflows.simulate import simulate as simulate
    from hawkesdl.workflows.sweep import sweep as sweep

# Each name is imported when first used, so that `import hawkesdl` and `--help` load nothing heavy.
_HOMES = {
    "Config": "config.tree",
    "Dataset": "workflows.data.dataset",
    "Fit": "workflows.fits.fitted",
    "HawkesError": "errors",
    "Recurrent": "learners.registry",
    "best_quotes": "markets.top.names",
    "compare": "workflows.compare",
    "evaluate": "workflows.evaluate",
    "explain": "workflows.explain",
    "export": "workflows.export",
    "fit": "workflows.fit",
    "forecast": "workflows.forecast",
    "ingest": "workflows.ingest",
    "load": "workflows.load",
    "load_config": "config.tree",
    "market": "workflows.market",
    "rates": "workflows.rates",
    "read_events": "workflows.data.inputs",
    "replay": "workflows.replay",
    "report": "workflows.report",
    "simulate": "workflows.simulate",
    "sweep": "workflows.sweep",
    "write_lobster": "markets.top.lobster_pairs",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'hawkesdl' has no attribute {name!r}")
        return getattr(import_module(f"hawkesdl.{_HOMES[name]}"), name)
