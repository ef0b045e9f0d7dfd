"""Which of an engine's threshold tables are out of date, and their new contents."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.config.score import POINT
from stream_cp.engine.engine import Engine
from stream_cp.engine.inputs.names import NameList
from stream_cp.engine.preview.replica import ReplicaSettings, TableName, pool_table_name, table_name
from stream_cp.engine.preview.tables import HEADER_WORDS, Tables
from stream_cp.engine.preview.tabulation import Tabulator

POOL_SAMPLE = 64  # keys, whose median stands for a pool of outputs that are no points
MOST_POOLS = 500  # counting each horizon; their tables are large, and are made at one go
_DEAD = 0


class Changes(NamedTuple):
    """New tables by name. One of length 0 is gone."""

    names: list[TableName]
    tables: Tables


class ChangeTracker:
    """Follows one engine. Use it between the engine's batches, and on its thread.

    `find` lists the slots that have had events, and `take` makes their tables, some at a time.
    """

    def __init__(self, engine: Engine) -> None:
        self.engine, self._tabulator = engine, Tabulator(engine)
        self._has_tables = not ReplicaSettings.of(engine.config).unsupported
        self._names, self._table_names = NameList(), list[TableName]()
        self._stamps = np.zeros(0, np.int64)
        self._waiting = np.zeros(0, np.intp)

    @property
    def waiting(self) -> int:
        """How many tables are listed, and not yet taken."""
        return len(self._waiting)

    @property
    def is_renumbered(self) -> bool:
        """If so, what is listed means nothing, and the next `find` must be of everything."""
        return self._names is not self.engine.names.by_slot

    def find(self, everything: bool = False) -> None:
        """List the tables that have changed since they were last listed."""
        if self.is_renumbered:
            self._names, self._table_names, everything = self.engine.names.by_slot, [], True
        self._table_names += map(table_name, self._names[len(self._table_names) :])
        members, slots = self.engine.core["state.members"], self.engine.core["state.slots"]
        # A slot that was reset may have as many events again, but not at the same position.
        events = members["last_position"] + 1 + (slots["engine"]["labels"]["count"] << 40)
        stamps, before = np.where(members["live"], events, _DEAD), np.zeros(len(members), np.int64)
        if not everything:
            before[: len(self._stamps)] = self._stamps
        self._stamps = stamps
        self._waiting = np.flatnonzero((stamps != before) & self._has_tables)

    def take(self, most: int) -> Changes:
        slots, self._waiting = self._waiting[:most], self._waiting[most:]
        names = [*map(self._table_names.__getitem__, slots.tolist())]
        return Changes(names, self._tabulator.of_slots(slots))

    def pools(self) -> Changes:
        """For each pool and horizon, the table of a key that is new to it."""
        engine, members = self.engine, self.engine.core["state.members"]
        forms = [POINT, *engine.config.recentred] if engine.config.pools_calibration else []
        rows = members["membership"]["rows"]
        slots = np.flatnonzero(
            members["live"] & np.isin(members["form"], forms) & (rows["pool"] > 0)
        )
        slots = slots[np.argsort(rows["horizon"][slots], kind="stable")]
        _, firsts = np.unique(rows["horizon"][slots], return_index=True)
        pool_names = engine.core["state.pools.rows"]["engine"]["name"]
        found: dict[TableName, NDArray[np.float64]] = {}
        # Forms share a name. Points have the last word, or else the largest group.
        are_points, groups = members["form"] == POINT, np.split(slots, firsts)[1:]
        for group in sorted(groups, key=lambda each: (are_points[each[0]], len(each)))[
            -MOST_POOLS:
        ]:
            pool = pool_names[rows["pool"][group[0]]]
            text = pool["text"][: pool["length"]].tobytes().decode() or None
            if len(table := self._newcomer(group, are_points[group[0]])):
                found[pool_table_name(text, engine.names.by_slot[group[0]])] = table
        lengths = np.array([*map(len, found.values())], np.int32)
        return Changes([*found], Tables(lengths, np.concatenate([np.zeros(0), *found.values()])))

    def _newcomer(self, slots: NDArray[np.intp], are_points: bool) -> NDArray[np.float64]:
        """No words, if the pool cannot yet bound an interval."""
        if are_points:
            table = self._tabulator.of_newcomers(slots[:1]).words
            rows = table[HEADER_WORDS:].reshape(-1, 1 + 2 * len(self.engine.config.tails))
            return table if np.isfinite(rows[:, 1:]).any() else table[:0]
        lengths, words = self._tabulator.of_slots(slots[:: len(slots) // POOL_SAMPLE + 1])
        if not len(words):
            return words
        return np.sort(words.reshape(-1, lengths.max()), axis=0)[np.count_nonzero(lengths) // 2]
