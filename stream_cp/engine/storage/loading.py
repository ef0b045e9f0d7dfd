"""Building an engine's state from chunks, one at a time."""

import io
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.buffers.window import LARGEST_UNSORTED
from stream_cp.config.score import POINT
from stream_cp.engine.assembly import Assembly, assemble
from stream_cp.engine.assembly.shared import ROLES
from stream_cp.engine.core.state import DISOWNED, OUTDATED
from stream_cp.engine.inputs.names import Name
from stream_cp.engine.storage import checks, container, format_1, ledgers, shared, windows
from stream_cp.engine.storage.checks import require
from stream_cp.engine.storage.chunking import DERIVED
from stream_cp.engine.storage.config_changes import check_change
from stream_cp.engine.storage.container import Chunk, Entries, Header, Issued, Keys, Slots, Source
from stream_cp.engine.storage.unpacking import Unpacker, column
from stream_cp.engine.storage.upgrades import Upgrades
from stream_cp.engine.storage.versions import CALIBRATOR, DETECTOR, by_role, stored_parts
from stream_cp.errors import ConfigError, SnapshotError
from stream_cp.native.store import Store
from stream_cp.native.stored import Stored, between


@contextmanager
def _refusing_damage() -> Iterator[None]:
    """Columns that do not fit together fail in msgspec or numpy, each in its own way."""
    try:
        yield
    except (SnapshotError, ConfigError):
        raise
    except (
        ValueError,
        TypeError,
        LookupError,
        OverflowError,
        RecursionError,
        struct.error,
    ) as error:
        raise SnapshotError(f"the snapshot is damaged: {error!r:.200}") from None


class Snapshot:
    """A snapshot whose header has been read. It can be loaded once."""

    def __init__(self, chunks: Iterable[Chunk]) -> None:
        self._chunks = iter(chunks)
        with _refusing_damage():
            header = next(self._chunks, None)
            if not isinstance(header, Header):
                raise SnapshotError("the snapshot is damaged: it has no header")
        require(between(header.partitions, 1), "the number of partitions")
        self._header, self.partitions = header, header.partitions
        self.horizon_units = header.horizon_units
        self.config = container.stored_config(header.config)

    @classmethod
    def open(cls, source: bytes | Source) -> "Snapshot":
        """Read the header of a snapshot in any format."""
        file = io.BytesIO(source) if isinstance(source, bytes | bytearray | memoryview) else source
        if not hasattr(file, "read"):
            raise TypeError(
                f"a snapshot is read from bytes or an open binary file, not {file!r:.80}"
            )
        if container.read_format(file) > 1:
            return cls(container.read_chunks(file))
        if file is source:
            return cls(format_1.read_chunks(memoryview(file.read())))
        return cls(format_1.read_chunks(memoryview(source)[container.PREFIX.size :]))  # type: ignore[arg-type]

    def load(self, core: Store, assembly: Assembly) -> list[Name]:
        """Fill a new core, which may be for another config. Returns the slots' names."""
        with _refusing_damage():
            loader = _Loader(self._header, assemble(self.config), core, assembly)
            for chunk in self._chunks:
                loader.take(chunk)
            return loader.finish()


class _Loader:
    def __init__(self, header: Header, old: Assembly, core: Store, new: Assembly) -> None:
        self._old, self._new, self._core = old, new, core
        self._upgrades, self._unpacker = Upgrades(header.versions, old, new), Unpacker(core)
        self._names: list[Name] = []
        # By kind of chunk, the rows that have yet to come. Set once the keys and ledgers are in.
        self._missing: dict[type, NDArray[np.bool_]] = {}
        self._upgrades.migrate_engine(header)
        values = Stored()
        for path in ledgers.single_values():
            fresh = np.array(core[f"state.{path}"])
            header.columns.setdefault(path, fresh)
            values[path] = column(header.columns, path, fresh.dtype, fresh.shape)
        checks.check_single_values(values)
        core["state"] = values

    def take(self, chunk: Chunk) -> None:
        if isinstance(chunk, Slots | Issued):
            numbers = self._claim(chunk)
            rows = self._members[numbers] if isinstance(chunk, Slots) else self._tickets[numbers]
            chunk.columns["form"] = rows["form"]
            self._upgrades.migrate_engine(chunk)
            load = self._load_slots if isinstance(chunk, Slots) else self._load_issued
            load(chunk.columns, numbers)
            return
        require(not self._missing, "the order of its chunks")
        self._upgrades.migrate_engine(chunk)
        if isinstance(chunk, Keys):
            self._names += chunk.names
            self._append("members", shared.without_derived(chunk.columns), len(chunk.names))
        else:
            require(isinstance(chunk, Entries) and chunk.ledger in ledgers.NAMES, "a chunk's kind")
            assert isinstance(chunk, Entries)
            self._load_entries(chunk.ledger, chunk.columns)

    def finish(self) -> list[Name]:
        is_whole = self._missing and not any(map(np.any, self._missing.values()))
        require(is_whole, "the number of chunks")
        return self._names

    @property
    def _members(self) -> NDArray[Any]:
        return self._core["state.members"]

    @property
    def _tickets(self) -> NDArray[Any]:
        """The engine's record of each pending prediction, by its number."""
        return self._core["state.pending.rows"]["engine"][1:]

    def _append(self, table: str, columns: Stored, count: int) -> Stored:
        path = f"state.{table}"
        start = len(self._core[path])
        self._core.resize(path, start + count)
        rows = self._core[path][start:]
        return self._unpacker.unpack(columns, rows["engine"] if table == "pending.rows" else rows)

    def _load_entries(self, ledger: str, columns: Stored) -> None:
        if ledger in ROLES:
            self._load_shared(ledger, shared.without_derived(columns))
            return
        if ledger == "settled" and "key" in columns:  # version 1 had bare entries
            columns.put("entry", Stored(columns))
        self._append(f"{ledger}.rows", columns, len(next(iter(columns.values()), ())))

    def _load_shared(self, ledger: str, columns: Stored) -> None:
        role = ROLES[ledger]
        self._upgrades.apply_to_shared(columns, role)
        used = self._append(f"{ledger}.rows", columns, len(columns["engine.entry.key"]))
        for name, part in self._new.pool_parts.items():
            for condition in part.check_shared(by_role(used, {role: f"addons.{name}"})):
                require(condition, f"the {role} state of the {name}")

    def _end_join(self) -> None:
        """Check the keys and ledgers against each other, and work out what follows from them."""
        core, members, tickets = self._core, self._members, self._tickets
        checks.check_keys(self._names, members, self._old.config)
        checks.check_tickets(tickets, members)
        if self._new.config != self._old.config:
            check_change(self._old, self._new, set(members["form"][members["live"]].tolist()))
        for name in DERIVED:
            members[name] = 0
        members["pending"] = np.bincount(tickets["entry"]["slot"], minlength=len(members))
        core["state.live"] = members["live"].sum()
        core.resize("state.slots", len(members))
        for ledger in ledgers.NAMES:
            ledgers.index(core, ledger)
        shared.reconnect(core, self._names)
        for form in np.union1d(members["form"][members["live"]], tickets["form"]).tolist():
            self._new.wire_form(form)
        if CALIBRATOR in self._upgrades.dropped:
            tickets["standing"][tickets["standing"] != DISOWNED] = OUTDATED
        self._missing = {Slots: np.ones(len(members), bool), Issued: np.ones(len(tickets), bool)}

    def _claim(self, chunk: Chunk) -> NDArray[np.int64]:
        """The numbers of a chunk's rows, each of which must come just once."""
        if not self._missing:
            self._end_join()
        missing = self._missing[type(chunk)]
        numbers = column(chunk.columns, "number", np.int64, (chunk.columns["number"].size,))
        require(len(numbers) and between(numbers, 0, len(missing) - 1).all(), "a row's number")
        are_new = missing[numbers].all() and len(np.unique(numbers)) == len(numbers)
        require(are_new, "a row's number")
        missing[numbers] = False
        return numbers

    def _load_slots(self, columns: Stored, numbers: NDArray[np.int64]) -> None:
        self._upgrades.apply_to_slots(columns)
        rows = np.zeros(len(numbers), self._new.slot)
        columns = self._unpacker.unpack(columns, rows)
        checks.check_shared_scores(columns.under("shared_scores"))
        _put(self._core["state.slots"], numbers, rows)
        self._fill_windows(columns, numbers, 0, stored_parts(self._new))
        if entries := columns.under("classes.entries"):
            owners = np.repeat(numbers, columns["classes.count"])
            blocks = self._unpacker.entry_blocks(rows["classes"])
            self._fill_windows(entries, owners, blocks, [CALIBRATOR])

    def _fill_windows(
        self, columns: Stored, slots: NDArray[np.int64], entries: Any, parts: Iterable[str]
    ) -> None:
        """Check what these parts hold, and then give the rows their windows."""
        new, dropped, window = self._new, self._upgrades.dropped, columns.under("window")
        members = self._members[slots]
        checks.check_windows(window["count"], members, self._old.config)
        for name in parts:
            part, paths, _ = stored_parts(new)[name]
            counts = {"window.count": window["count"] * (name not in dropped)}
            for condition in part.check(Stored(by_role(columns, paths) | counts)):
                require(condition, f"the state of the {name}")
        wanted = np.zeros(len(slots), windows.TO_FILL)
        wanted["slot"], wanted["entry"], wanted["form"] = slots, entries, members["form"]
        wanted["count"], wanted["seen"] = window["count"], window["seen"]
        if new.config.calibrator.method == "auto" and new.config.window_size <= LARGEST_UNSORTED:
            # Once `auto` has a model, it sorts a point forecast's window only on demand.
            wanted["unsorted"] = (columns["calibrator.model.length"] > 0) & (
                wanted["form"] == POINT
            )
        windows.fill(
            self._core,
            wanted[window["count"] > 0],
            window["values"],
            {"bands": new.bands, "alarms": new.alarm},
            teach_calibrator=CALIBRATOR in dropped,
            teach_detector=DETECTOR in dropped and DETECTOR in parts,
        )

    def _load_issued(self, columns: Stored, numbers: NDArray[np.int64]) -> None:
        self._upgrades.apply_to_tickets(columns)
        rows = np.zeros(len(numbers), self._new.ticket)
        self._unpacker.unpack(columns, rows)
        rows["engine"] = self._tickets[numbers]
        held = self._unpacker.held(columns.under("held"), rows, self._new.held_lists)
        checks.check_held(held, rows["engine"]["form"], self._new.config)
        _put(self._core["state.pending.rows"], numbers + 1, rows)


def _put(table: NDArray[Any], indices: NDArray[Any], rows: NDArray[Any]) -> None:
    whole = np.dtype((np.void, rows.itemsize))  # fields copy far slower
    table.view(whole)[indices] = rows.view(whole)
