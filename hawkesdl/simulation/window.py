"""One realisation of a process, drawn piece by piece so that rejected candidates never pile up."""

from collections.abc import Iterable, Iterator
from math import ceil

import numpy as np

from hawkesdl.errors import SimulationError
from hawkesdl.simulation.envelopes import Envelope, envelopes
from hawkesdl.simulation.formulas import Columns
from hawkesdl.simulation.paths import ChainPath, DiffusionPath
from hawkesdl.simulation.plan import MAX_EVENTS, SamplingPlan, baseline_upper
from hawkesdl.simulation.process import Process
from hawkesdl.simulation.thinning import accept, draw_candidates, thin_by_baseline

Records = dict[str, np.ndarray]  # `time` and covariates; for events, also `type`, holding the position of the class


class Window:
    """`events` counts those of earlier windows too. `probes` are times at which the covariates are also read."""

    def __init__(self, process: Process, plan: SamplingPlan, rng: np.random.Generator, events_before: int) -> None:
        self.process, self.plan, self.rng, self.events = process, plan, rng, events_before
        self.paths = {
            name: ChainPath(law, process.shares[name], plan.horizon, rng)
            if law.kind == "markov-chain"
            else DiffusionPath(law, rng)
            for name, law in process.settings.covariates.items()
        }
        self.diffusions = [path for path in self.paths.values() if isinstance(path, DiffusionPath)]
        # One uniform time in each of equal strata: as unbiased as independent times, and far less noisy.
        strata = ceil(_probe_count(plan.expected_events, process.settings.windows)) if self.diffusions else 0
        self.probes = (np.arange(strata) + rng.random(strata)) * (plan.horizon / max(strata, 1))
        self._unborn = np.empty(0), np.empty(0, np.int16)  # times and types of children due in later pieces

    def pieces(self) -> Iterator[tuple[Records, Records, float]]:
        """The events, the probes and the length of each piece."""
        for envelope in envelopes(self.process, self.plan, self.paths):
            start, end = envelope.edges[[0, -1]]
            yield *self._piece(envelope, start, end), end - start
            for path in self.diffusions:
                path.forget(end)

    def jumps(self) -> Records:
        """The state after each jump, for covariates that are all Markov chains."""
        times = np.unique(np.concatenate([path.times for path in self.paths.values()]))
        return {"time": times} | self._read(self.paths, times)

    def _piece(self, envelope: Envelope, start: float, end: float) -> tuple[Records, Records]:
        process, bound = self.process, self.plan.baseline_bound
        if (
            process.baseline_formula.variables
            and not process.settings.baseline_bound
            and end - start < self.plan.horizon
        ):
            bound = min(bound, baseline_upper(process, start, end))
        candidates = draw_candidates(process, envelope, bound, self.rng)
        probes = {"time": self.probes[slice(*self.probes.searchsorted([start, end]))]}
        columns = self._read_with(probes, process.intensity_covariates, candidates.times)
        types = accept(process, envelope, candidates, columns)
        kept = np.flatnonzero(types >= 0)
        times, types = candidates.times.take(kept), types.take(kept)
        others = [name for name in self.paths if name not in columns]
        if process.excitation:
            times, classes = self._families(times, types, end)
            columns = self._read(columns, times) | self._read_with(probes, others, times)
            if process.classes.marks and not process.excitation.reads_marks:
                classes = self._classes(process.classes.type_index[classes], columns)
        else:
            columns = {name: values.take(kept) for name, values in columns.items()}
            columns |= self._read_with(probes, others, times)
            classes = self._classes(types, columns)
            self._count(len(times))
        return {"time": times, "type": classes} | columns, probes

    def _families(self, times: np.ndarray, types: np.ndarray, end: float) -> tuple[np.ndarray, np.ndarray]:
        """These events and their descendants before `end`, a generation at a time.

        Marks that no kernel reads are left at their first, as it is far cheaper to draw them all at once afterwards.
        """
        process, bound = self.process, self.plan.baseline_bound
        times, types = np.concatenate([times, self._unborn[0]]), np.concatenate([types, self._unborn[1]])
        born: list[tuple[np.ndarray, np.ndarray]] = []
        unborn = []
        while not born or len(times):
            due = times < end
            unborn.append((times[~due], types[~due]))
            rows = np.flatnonzero(due)
            self._count(len(rows))
            if process.excitation.reads_marks:
                rows = rows[times[rows].argsort()]
                classes = self._classes(types.take(rows), self._read(process.mark_covariates, times[rows]))
            else:
                classes = process.excitation.first_classes.take(types.take(rows))
            times = times.take(rows)
            born.append((times, classes))
            times, types = process.excitation.offspring(times, classes, bound, self.rng)
            rows = np.flatnonzero(times < self.plan.horizon)
            if process.baseline_formula.variables or process.settings.baseline_bound:
                rows = rows.take(thin_by_baseline(process, times.take(rows), bound, self.rng)[0])
            times, types = times.take(rows), types.take(rows)
        self._unborn = _joined(unborn)
        times, classes = _joined(born)
        order = times.argsort()
        return times.take(order), classes.take(order)

    def _count(self, events: int) -> None:
        self.events += events
        if self.events > 1.2 * MAX_EVENTS:
            peak = self.plan.peak_radius
            message = f"The process passed the limit of {MAX_EVENTS:,} events. Shorten the horizon."
            if peak >= 1:
                message += f" At the baseline's peak the spectral radius is {peak:.3g}: lower `branching`."
            raise SimulationError(message)

    def _classes(self, types: np.ndarray, columns: Columns) -> np.ndarray:
        """Draw the marks."""
        if self.process.classes.marks is None:
            return types
        classes, first = np.empty_like(types), 0
        for index, marks in enumerate(self.process.marks):
            rows = np.flatnonzero(types == index)
            classes[rows] = first + marks.draw(columns, rows, self.rng)
            first += marks.size
        return classes

    def _read(self, names: Iterable[str], times: np.ndarray) -> Records:
        return {name: self.paths[name].at(times) for name in names}

    def _read_with(self, probes: Records, names: Iterable[str], times: np.ndarray) -> Records:
        """Read at `times`, and fill `probes` in the same forward pass, which is cheaper than going back for them."""
        if not names or not len(probes["time"]):
            probes |= {name: np.empty(0) for name in names}
            return self._read(names, times)
        probe_rows = times.searchsorted(probes["time"]) + np.arange(len(probes["time"]))
        merged = np.empty(len(times) + len(probe_rows))
        unfilled = np.ones(len(merged), bool)
        unfilled[probe_rows] = False
        rows = np.flatnonzero(unfilled)
        merged[rows], merged[probe_rows] = times, probes["time"]
        columns = self._read(names, merged)
        probes |= {name: values.take(probe_rows) for name, values in columns.items()}
        return {name: values.take(rows) for name, values in columns.items()}


def _probe_count(events: float, windows: int) -> float:
    """As many as the events of a small sample, falling to a quarter of those of a large one."""
    return max(min(events, 100_000 / windows), events / 4, 1000 / windows)


def _joined(pairs: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate([pair[0] for pair in pairs]), np.concatenate([pair[1] for pair in pairs])
