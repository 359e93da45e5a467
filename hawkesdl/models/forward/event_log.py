"""Drawn events that are kept."""

from hawkesdl.models.forward.interface import Events

_MOST_LOOSE = 1000  # batches. One of a single event takes ten times the memory of its numbers, until it is joined


class EventLog:
    """Its events come in batches, of which `first` may be empty."""

    def __init__(self, first: Events) -> None:
        self._joined, self._loose, self.size = list[Events](), [first], len(first.times)

    def add(self, events: Events) -> None:
        if len(self._loose) == _MOST_LOOSE:
            self._joined.append(Events.joined(self._loose))
            self._loose = []
        self._loose.append(events)
        self.size += len(events.times)

    def events(self) -> Events:
        return Events.joined(self._joined + self._loose)
