"""What a module does in one call, beside its results."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from torch import Tensor


class FirstGrid(Exception):
    """Ends a call whose only purpose was to see a grid."""


@dataclass
class Notes:
    stops_at_first_grid: bool = False
    grids: list[tuple[int, ...]] = field(default_factory=list)
    maps: list[Tensor] = field(default_factory=list)  # Those that went to a decoder of boxes.


_notes: ContextVar[Notes | None] = ContextVar("notes", default=None)


@contextmanager
def taking_notes(stops_at_first_grid: bool = False) -> Iterator[Notes]:
    notes = Notes(stops_at_first_grid)
    token = _notes.set(notes)
    try:
        yield notes
    finally:
        _notes.reset(token)


def note_grid(grid: tuple[int, ...]) -> None:
    if (notes := _notes.get()) is not None:
        notes.grids.append(grid)
        if notes.stops_at_first_grid:
            raise FirstGrid


def note_maps(maps: Iterable[Tensor]) -> None:
    if (notes := _notes.get()) is not None:
        notes.maps += maps
