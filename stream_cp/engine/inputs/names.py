"""Which slot holds which stream."""

import functools
from collections.abc import Sequence
from itertools import chain, count, repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.core.batch import LONGEST_TEXT
from stream_cp.engine.inputs.horizon_lengths import note_units, plain_horizon
from stream_cp.engine.inputs.name_hashes import hash_names, hash_text
from stream_cp.engine.inputs.slot_index import SlotIndex
from stream_cp.native.store import Store
from stream_cp.values.scalars import read_name

DEFAULT_KEY = "default"
NO_SLOT = -1
MOST_EXPIRED_UNITS = 10_000  # keys

Units = dict[str, int]
Spelling = tuple[str | None, ...]
"""A name as an event gave it, perhaps with stray spaces or no key."""


class Name(NamedTuple):
    """A stream that is calibrated and watched alone."""

    key: str = DEFAULT_KEY
    model_version: str | None = None
    group: str | None = None
    horizon: str | None = None


_as_name = functools.partial(tuple.__new__, Name)  # `Name._make` runs Python code for each


class NameList(list[Name]):
    """Names by slot. It is only ever appended to."""

    _columns = dict.fromkeys(Name._fields, pa.nulls(0, pa.large_string()))

    def __init__(self, names: Sequence[Name] = (), expired_units: Units | None = None) -> None:
        super().__init__(names)
        self._expired_units = dict(expired_units or {})
        self._units, self._units_read = dict(self._expired_units), 0
        self._by_hash: dict[str, tuple[int, dict[int, str]]] = {}

    def horizon_units(self) -> Units:
        """For each key, the finest unit among its horizons so far: see `horizons`."""
        note_units(self._units, self[self._units_read :])
        self._units_read = len(self)
        return self._units

    def expired_units(self, live: NDArray[np.bool_]) -> Units:
        """What `horizon_units` would lose without the slots that are not alive."""
        units = dict(self._expired_units)
        note_units(units, [self[slot] for slot in np.flatnonzero(~live)])
        return dict(sorted(list(units.items())[-MOST_EXPIRED_UNITS:]))

    def by_hash(self, field: str) -> dict[int, str]:
        """One field's texts so far, by the `hash_text` under which the kernels know them."""
        read, texts = self._by_hash.get(field, (0, {}))
        added = set(map(attrgetter(field), self[read:])) - {None}
        texts.update(zip(map(hash_text, added), added, strict=True))
        self._by_hash[field] = len(self), texts
        return texts

    def columns(self) -> dict[str, Any]:
        """Each field as an Arrow array, so that output needs no Python for each name."""
        if added := self[len(self._columns["key"]) :]:
            # `zip(*added)` would make an iterator for each name, and so wake the garbage collector.
            self._columns = {
                field: pa.concat_arrays([column, pa.array([n[at] for n in added], column.type)])
                for at, (field, column) in enumerate(self._columns.items())
            }
        return self._columns


class Names:
    """Gives each name a slot on first sight. The join decides when a slot comes to life, and dies.

    `by_slot` only grows. When slots are renumbered it is replaced, so earlier results stay right.
    """

    def __init__(self, core: Store) -> None:
        self._core = core
        self.renumber([])
        self.slot_of(Name())

    def renumber(self, names: Sequence[Name], expired_units: Units | None = None) -> None:
        """Take these as the names of the core's slots."""
        self.by_slot = NameList(names, expired_units)
        self._index: SlotIndex | None = None
        self.known: dict[Spelling, int] = {}
        self.bare_keys: dict[str | None, int] = {None: 0}  # a shortcut for names with a key alone
        self._note(names, 0)
        # A snapshot may hold a name with stray spaces. Its events must go on finding it.
        parts = set(chain.from_iterable(names))
        spellings = {read_name(part): part for part in sorted(parts - {None}, key=str)}
        self._spellings: dict[str | None, str | None] = {
            tidy: part for tidy, part in spellings.items() if tidy and tidy not in parts
        }

    def slot_of(self, name: Spelling) -> int:
        """The slot for a key, version, group and horizon; `NO_SLOT` if one of them is too long."""
        return self.known[name] if name in self.known else self.slots_of([name])[0]

    def find(self, name: Spelling) -> int | None:
        """The same, but None for a name that has no slot yet."""
        if name in self.known:
            return self.known[name]
        key, version, group, horizon = map(self.spelled, name)
        return self.known.get((key or DEFAULT_KEY, version, group, plain_horizon(horizon)))

    def slots_of(self, names: Sequence[Spelling]) -> list[int]:
        """`slot_of` for each. New names are added together, which is far quicker."""
        slots: list[Any] = list(map(self.known.get, names))
        if None not in slots:
            return slots
        missing = [name for name, slot in zip(names, slots, strict=True) if slot is None]
        # By field, so that each distinct text is tidied once.
        fields = [list(map(itemgetter(place), missing)) for place in range(len(Name._fields))]
        spelled = {part: self.spelled(part) for part in set().union(*fields)}
        too_long = {part for part in spelled.values() if len((part or "").encode()) > LONGEST_TEXT}
        keys = {key: spelled[key] or DEFAULT_KEY for key in set(fields[0])}
        horizons = {horizon: plain_horizon(spelled[horizon]) for horizon in set(fields[3])}
        tidied = map(map, (keys.get, spelled.get, spelled.get, horizons.get), fields)
        tidy = list(map(_as_name, zip(*tidied, strict=True)))
        new = [name for name in dict.fromkeys(tidy) if name not in self.known]
        if new := list(filter(too_long.isdisjoint, new)):
            self._add(new)
        found = map(self.known.get, tidy, repeat(NO_SLOT))
        return [next(found) if slot is None else slot for slot in slots]

    @property
    def index(self) -> SlotIndex | None:
        """For finding the slots of many rows at once. A stand-in for `Names` may have none."""
        if self._index is None or len(self._index) > 4 * len(self.by_slot) + 1024:
            self._index = SlotIndex()  # or else refused names would pile up in it
        return self._index

    def spelled(self, part: object) -> str | None:
        tidy = read_name(part)
        return self._spellings.get(tidy, tidy)

    def _add(self, names: list[Name]) -> None:
        first = len(self.by_slot)
        for table in ("state.members", "state.slots"):
            self._core.resize(table, first + len(names))
        members = self._core["state.members"][first:]
        members["key"], members["name"], members["membership"]["name"] = hash_names(names)
        self.by_slot.extend(names)
        self._note(names, first)

    def _note(self, names: Sequence[Name], first: int) -> None:
        self.known.update(zip(names, count(first)))
        slots = enumerate(names, first)
        self.bare_keys.update((n[0], at) for at, n in slots if n[3] is n[2] is n[1] is None)

    def tidy(self) -> None:
        """Drop the slots that are not alive, once they are the greater part."""
        core = self._core
        if len(self.by_slot) <= 2 * core["state.live"] + 1024 or core["saving"]:
            return
        members = core["state.members"]
        kept = members["live"] | (members["pending"] > 0) | (members["retired"] > 0)
        kept[0] = True
        if 2 * kept.sum() > len(kept):
            return
        tickets = core["state.pending.rows"]["engine"]["entry"]
        tickets["slot"] = np.cumsum(kept)[tickets["slot"]] - 1
        for table in ("state.members", "state.slots"):
            core[table] = core[table][kept]
        names = [name for name, keep in zip(self.by_slot, kept, strict=True) if keep]
        self.renumber(names, self.by_slot.expired_units(kept))
