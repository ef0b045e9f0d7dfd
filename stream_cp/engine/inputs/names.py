"""Which slot holds which stream."""

import functools
import hashlib
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.core.batch import LONGEST_TEXT
from stream_cp.engine.inputs.horizon_lengths import horizon_length
from stream_cp.engine.inputs.slot_index import Encoded, SlotIndex
from stream_cp.native.store import Store
from stream_cp.values.scalars import read_name

DEFAULT_KEY = "default"
NO_SLOT = -1


class Name(NamedTuple):
    """A stream that is calibrated and watched alone."""

    key: str = DEFAULT_KEY
    model_version: str | None = None
    group: str | None = None
    horizon: str | None = None


class NameList(list[Name]):
    """Names by slot. It is only ever appended to."""

    _columns = dict.fromkeys(Name._fields, pa.nulls(0, pa.large_string()))

    def __init__(self, names: Sequence[Name] = ()) -> None:
        super().__init__(names)
        self.horizon_units: dict[str, int] = {}  # see `horizons`
        self.horizons_read = 0

    def columns(self) -> dict[str, Any]:
        """Each field as an Arrow array, so that output needs no Python for each name."""
        if added := self[len(self._columns["key"]) :]:
            parts = zip(self._columns.items(), zip(*added, strict=True), strict=True)
            self._columns = {
                field: pa.concat_arrays([column, pa.array(values, column.type)])
                for (field, column), values in parts
            }
        return self._columns


def hash_text(text: str) -> int:
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) | 1


@functools.lru_cache(maxsize=4096)
def _hash_parts(*parts: str | None) -> int:
    return hash_text(ascii(parts))


def shared_hashes(name: Name) -> tuple[float, ...]:
    """A slot's `NAME_HASHES`."""
    series, version = _hash_parts(*name[:3]), _hash_parts(name.model_version)
    return (
        series,
        version,
        _hash_parts(name.horizon),
        horizon_length(name.horizon),
        *(hash_text(part) if part else 0 for part in (name.group, name.horizon)),
    )


class Names:
    """Gives each name a slot on first sight. The join decides when a slot comes to life, and dies.

    `by_slot` only grows. When slots are renumbered it is replaced, so earlier results stay right.
    """

    def __init__(self, core: Store) -> None:
        self._core = core
        self.renumber([])
        self.slot_of(Name())

    def renumber(self, names: Sequence[Name]) -> None:
        """Take these as the names of the core's slots."""
        self.by_slot, self._index = NameList(names), SlotIndex()
        self.known: dict[tuple[str | None, ...], int] = {n: at for at, n in enumerate(names)}
        self.bare_keys: dict[str | None, int] = {None: 0}  # a shortcut for names with a key alone
        self.bare_keys.update((n.key, at) for at, n in enumerate(names) if n == Name(n.key))
        # A snapshot may hold a name with stray spaces. Its events must go on finding it.
        parts = set(chain.from_iterable(names))
        spellings = {read_name(part): part for part in sorted(parts - {None}, key=str)}
        self._spellings: dict[str | None, str | None] = {
            tidy: part for tidy, part in spellings.items() if tidy and tidy not in parts
        }

    def slot_of(self, name: tuple[str | None, ...]) -> int:
        """The slot for a key, version, group and horizon; `NO_SLOT` if one of them is too long."""
        slot = self.known.get(name)
        if slot is not None:
            return slot
        name = self._spelled(name)
        if name in self.known:
            return self.known[name]
        if any(part and len(part.encode()) > LONGEST_TEXT for part in name):
            return NO_SLOT
        return self._add(name)

    def find(self, name: tuple[str | None, ...]) -> int | None:
        """The same, but None for a name that has no slot yet."""
        return self.known.get(name if name in self.known else self._spelled(name))

    def _spelled(self, name: tuple[str | None, ...]) -> Name:
        key, *rest = (self._spellings.get(part, part) for part in map(read_name, name))
        return Name(key or DEFAULT_KEY, *rest)

    def slots_of(self, keys: Encoded, rest: Encoded) -> NDArray[np.int32]:
        """`slot_of` for many rows, given their keys and the rest of their names."""
        if len(self._index) > 2 * len(self.by_slot) + 1024:  # most of its names were refused
            self._index = SlotIndex()
        return self._index.slots(keys, rest, self.slot_of)

    def _add(self, name: Name) -> int:
        slot = self.known[name] = len(self.by_slot)
        self.by_slot.append(name)
        if name == Name(name.key):
            self.bare_keys[name.key] = slot
        self._core.resize("state.members", slot + 1)
        self._core.resize("state.slots", slot + 1)
        member = self._core["state.members"][slot]
        member["key"], member["name"] = hash_text(name.key), hash_text(ascii(tuple(name)))
        member["membership"]["name"] = shared_hashes(name)
        return slot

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
        self.renumber([name for name, keep in zip(self.by_slot, kept, strict=True) if keep])
