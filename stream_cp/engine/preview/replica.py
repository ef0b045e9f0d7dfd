"""An engine that has threshold tables in place of calibrators. It issues, and never learns."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, Self, TypeAlias

import msgspec
import numba
import numpy as np

from stream_cp.config import Config, parse_config
from stream_cp.config.calibrator import LARGEST_WINDOW
from stream_cp.config.section import Section
from stream_cp.engine.engine import Engine
from stream_cp.engine.inputs.names import DEFAULT_KEY, Name, NameList
from stream_cp.engine.preview import lookup
from stream_cp.engine.preview.copies import HEAP
from stream_cp.engine.preview.tables import HEADER_WORDS, Tables
from stream_cp.errors import ConfigError
from stream_cp.native.entries import run_compiled
from stream_cp.native.jit import compile_hook
from stream_cp.native.store import Store
from stream_cp.values.scalars import read_name

TableName: TypeAlias = str | tuple[str, str | None, str | None, str | None]
"""A key alone, a whole `Name`, or a `pool_table_name`."""

DEFAULT_SLOT, NO_TABLE = 0, 1  # as in any engine; and the slot of a name that has no table
_BY_EVENT = ("covariate_shift", "class_ratios", "localize")


def table_name(name: Name) -> TableName:
    return name.key if name[1:] == (None, None, None) else name


def pool_table_name(pool: str | None, name: Name) -> TableName:
    """That of the table for a new key like `name`. No key is empty, so it is no stream's."""
    return "", pool, None if pool else name.model_version, name.horizon


class ReplicaSettings(msgspec.Struct, frozen=True):
    """As much of an engine's config as it takes to read events and use its tables."""

    config: dict[str, Any]
    signed: bool
    never_empty: bool
    young_share: bool
    unsupported: list[str]

    @classmethod
    def of(cls, config: Config) -> Self:
        interval = _changed(config.interval, but=("paths", "totals"))
        features = [*dict.fromkeys(config.drift.features + config.drift.segments)]
        settings = {
            "coverage": config.coverage,
            "score": _changed(config.score),
            "interval": interval,
            "guarantee": {"bins": config.guarantee.bins, "by_class": config.guarantee.by_class},
            "drift": {"kinds": ["input"], "features": features},
        }
        return cls(
            msgspec.json.decode(msgspec.json.encode(settings)),
            config.signed,
            config.calibrator.method == "auto",
            config.covers_each_class,
            [f"guarantee.{name}" for name in _BY_EVENT if getattr(config.guarantee, name)],
        )


def _changed(section: Section, but: Sequence[str] = ()) -> dict[str, Any]:
    return {name: getattr(section, name) for name in sorted(section.changed() - {*but})}


class _SignedConfig(Config, frozen=True):
    """Point forecasts have a threshold for each side, as under `auto`."""

    @property
    def signed(self) -> bool:
        return self.score.kind in ("auto", "signed")


class _TableNames:
    """Finds a name's table, or else its pool's."""

    index = None  # a cache of slots would outlast their tables

    def __init__(self) -> None:
        self.slots: dict[Any, int] = {}
        self.known = self.bare_keys = self.slots
        self.by_slot = NameList([Name()])  # then those with a horizon, whose units are read here
        self.pool: str | None = None  # that of the event at hand

    def slot_of(self, name: tuple[str | None, ...]) -> int:
        key, *rest = map(read_name, name)
        tidy = Name(key or DEFAULT_KEY, *rest)
        if (slot := self.slots.get(table_name(tidy))) is not None:
            return slot
        return self.slots.get(pool_table_name(self.pool, tidy), NO_TABLE)

    def slots_of(self, names: Sequence[tuple[str | None, ...]]) -> list[int]:
        return list(map(self.slot_of, names))


class Replica(Engine):
    """Takes only predictions. A name with no table gets its pool's, or is unbounded.

    Attributes:
        clock: Set `clock[0]` to the time that a prediction has if it gives none.

    Raises:
        ConfigError: Under these settings each event needs a threshold of its own.
    """

    _compiled_ahead = ()  # it runs neither pass

    def __init__(self, settings: ReplicaSettings) -> None:
        for name in settings.unsupported:
            raise ConfigError(
                f"a follower cannot serve {name}, whose thresholds depend on each event: "
                "use Monitor.peek"
            )
        method = {"calibrator": {"method": "window", "window": LARGEST_WINDOW}}
        config = parse_config(settings.config | method)
        if settings.signed:
            config = _SignedConfig(**msgspec.structs.asdict(config))
        self._catalog = Store(lookup.CATALOG, {"entries": np.zeros(2, lookup.ENTRY), "now": np.nan})
        self._catalog["young_share"] = settings.young_share
        self._catalog["by_class"] = settings.young_share or config.guarantee.by_class
        super().__init__(config)
        self.core["rules.never_empty"] = settings.never_empty
        self.names = self._names = _TableNames()  # type: ignore[assignment]
        self.clock = self._catalog.view("now")
        self._free: list[int] = []

    def __len__(self) -> int:
        """How many tables it has."""
        return len(self._names.slots) - (None in self._names.slots)

    def store(self, names: Sequence[TableName], tables: Tables, source: int = 0) -> None:
        """Add or replace tables, or remove those of length 0. `source` numbers their engine."""
        lengths, words = map(np.array, tables)
        is_whole = (lengths == 0) | (lengths >= HEADER_WORDS)
        if len(names) != len(lengths) or lengths.sum() != len(words) or not is_whole.all():
            raise ValueError("the threshold tables do not fit their names")
        for form in np.unique(words[(lengths.cumsum() - lengths)[lengths > 0]]).tolist():
            if form in self.config.forms:  # now, and not in a request
                self.assembly.wire_form(int(form))
        known = self._names.slots
        slots = np.fromiter(map(known.get, names, repeat(NO_TABLE)), np.int64, len(names))
        if len(new := np.flatnonzero((slots == NO_TABLE) & (lengths > 0))):
            slots[new] = self._add([names[at] for at in new.tolist()])
        self.core.reserve(HEAP, 2 * (len(words) + len(lengths)))
        addresses = self.core.address, self._catalog.address
        run_compiled(lookup.store_tables, *addresses, slots, lengths, words, source)
        is_gone = (slots != NO_TABLE) & (self._catalog["entries"]["table"]["length"][slots] == 0)
        freed = [known.pop(names[at]) for at in np.flatnonzero(is_gone).tolist()]
        self._free += [slot for slot in freed if slot != DEFAULT_SLOT]
        known.pop(None, None)
        if DEFAULT_KEY in known:
            known[None] = DEFAULT_SLOT  # as the fast entry asks for it

    def mark(self, source: int) -> None:
        """Mark all of a source's tables. `store` takes the mark off."""
        entries = self._catalog["entries"]
        entries["is_marked"] |= (entries["source"] == source) & (entries["table"]["length"] > 0)

    def sweep(self, source: int) -> None:
        """Remove a source's tables that are still marked."""
        entries, known = self._catalog["entries"], self._names.slots
        gone = {*np.flatnonzero(entries["is_marked"] & (entries["source"] == source)).tolist()}
        if gone:
            names = [name for name, slot in known.items() if slot in gone and name is not None]
            self.store(names, Tables(np.zeros(len(names), np.int32), np.zeros(0)), source)
        if len(self._names.by_slot) > 2 * len(known):
            self._names.by_slot = NameList([Name(), *_with_horizons(known)])

    def choose_pool(self, pool: Any) -> None:
        """Until the next call, a name with no table gets this pool's. None is the default pool."""
        self._names.pool = read_name(pool)

    def tidy(self) -> None:
        """Its heap is reused as it is."""

    def keep_times(self) -> None:
        """It holds no label."""

    def new_batch(self) -> Store:
        return Store(
            lookup.LOOKUP_BATCH, {"core": self.core.address, "catalog": self._catalog.address}
        )

    def _compile_advance(self) -> int:
        return compile_hook(lookup.issue, numba.from_dtype(lookup.LOOKUP_BATCH), numba.int64)

    def _add(self, names: list[TableName]) -> list[int]:
        slots = [self._free.pop() for _ in range(min(len(names), len(self._free)))]
        size = len(self._catalog["entries"])
        slots += range(size, size + len(names) - len(slots))
        self._catalog.resize("entries", max(size, slots[-1] + 1))
        if DEFAULT_KEY in names:
            self._free.append(slots[place := names.index(DEFAULT_KEY)])
            slots[place] = DEFAULT_SLOT
        self._catalog["entries"]["is_pool"][slots] = [not name[0] for name in names]
        self._names.slots.update(zip(names, slots, strict=True))
        self._names.by_slot += _with_horizons(names)
        return slots


def _with_horizons(names: Iterable[Any]) -> list[Name]:
    return [Name(*name) for name in names if isinstance(name, tuple) and name[0] and name[3]]
