"""Which events a command uses when it is given none."""

from hawkesdl.config.tree import Config
from hawkesdl.events.chunks.source import Source
from hawkesdl.notices import notify
from hawkesdl.runs import store
from hawkesdl.workflows.data.dataset import KINDS, Dataset
from hawkesdl.workflows.data.inputs import Data, Table, refuse_states, source_of


def choose_source(
    data: Data | None, config: Config, states: Table | None = None, *, keep: bool = False, between_events: bool = True
) -> Source[Dataset]:
    """`data`; else the config's own data or simulation; else the latest run; else the paper's example.

    With `keep`, that example becomes a run of its own, for later commands to find.
    Without `between_events`, a run's states, which can be its largest file, are left unread.
    """
    data = config.data if data is None else data
    if data is None and config.simulation is None:
        data = store.latest_run(*KINDS)
        if data is not None:
            notify(f"Using the events of {data.path}, the latest run that has any.")
    if data is not None:
        return source_of(data, config, states, between_events)

    from hawkesdl.workflows.data.simulated import simulate_process

    refuse_states(config.states if states is None else states)
    if config.simulation is not None:
        return Source.of(simulate_process(config))
    dataset = simulate_process(config, out=store.NEXT if keep else None)
    notify(
        f"No run has events yet, so the paper's example was simulated{f': {dataset.run.path}' if dataset.run else ''}."
    )
    return Source.of(dataset)
