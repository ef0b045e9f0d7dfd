"""How a snapshot and an engine tell whether they mean the same by a part's columns."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from stream_cp.config import Config
from stream_cp.engine.assembly import Assembly
from stream_cp.engine.assembly.shared import ROLES
from stream_cp.engine.core.state import STATE
from stream_cp.engine.stages.held_outputs import HELD
from stream_cp.native.records import Layout, record, tag_of
from stream_cp.native.stored import Stored
from stream_cp.parts import Part
from stream_cp.scores.forecast import PIECE
from stream_cp.sharing import PoolPart

ENGINE, CALIBRATOR, DETECTOR = "engine", "calibrator", "detector"
ENGINE_VERSION = 3


def _flatten_ids(chunk: Any, _: Config) -> None:
    """Up to version 2, every history had a place for 80 ids."""
    for history in ("engine.predictions", "engine.labels"):
        if (ids := chunk.columns.get(f"{history}.ids")) is not None:
            chunk.columns[f"{history}.ids"] = ids.reshape(-1)
            chunk.columns[f"{history}.places"] = np.full(ids.size // 80, 80, np.int32)


ENGINE_MIGRATIONS: dict[int, Callable[[Any, Config], None]] = {2: _flatten_ids}
"""By version, what changes a chunk into the next version's. A new field needs none: it starts as
in a new engine. The columns of `Slots` and `Issued` have each row's `form` beside them."""


class Version(NamedTuple):
    """The number that a part gives itself, and a digest of its layouts."""

    number: int
    fingerprint: str


class StoredPart(NamedTuple):
    """A part, and by role (`state`, `frozen`...) its records' paths in a slot and a ticket."""

    part: Part
    in_slot: dict[str, str]
    in_ticket: dict[str, str]


def stored_parts(assembly: Assembly) -> dict[str, StoredPart]:
    """The parts that have state, by their names in a snapshot."""
    addons = {
        name: StoredPart(addon, {"state": f"addons.{name}"}, {"frozen": f"addons.{name}"})
        for name, addon in assembly.optional_parts.items()
    }
    return addons | {
        "score": StoredPart(assembly.score, {"state": "score"}, {}),
        DETECTOR: StoredPart(assembly.detector, {"state": "detector"}, {}),
        CALIBRATOR: StoredPart(
            assembly.calibrator,
            {"state": "calibrator", "track": "tracks"},
            {"frozen": "frozen", "issued": "issued"},
        ),
    }


def by_role(columns: Stored, paths: Mapping[str, str]) -> Stored:
    """A part's own columns, under the names that its hooks know them by."""
    own = Stored()
    for role, path in paths.items():
        own.put(role, columns.under(path))
    return own


def current_versions(assembly: Assembly, tables: Mapping[str, Layout]) -> dict[str, Version]:
    """The version of each part, and of the engine, whose state has these `tables` of rows."""
    parts = stored_parts(assembly)
    versions = {
        name: Version(each.part.version, part_fingerprint(each, assembly.slot, assembly.ticket))
        for name, each in parts.items()
    }
    rows = record(state=STATE, held=HELD, piece=PIECE, **tables)
    taken = [f"slots.{path}." for each in parts.values() for path in each.in_slot.values()]
    taken += [f"slots.classes.entry.{path}." for path in parts[CALIBRATOR].in_slot.values()]
    taken += [
        f"pending.rows.{path}." for each in parts.values() for path in each.in_ticket.values()
    ]
    taken += [f"{ledger}.rows.addons." for ledger in ROLES]
    own = (field for field in describe(rows) if not field.startswith(tuple(taken)))
    return versions | {ENGINE: Version(ENGINE_VERSION, digest(own))}


def part_fingerprint(part: StoredPart, slot: Layout, ticket: Layout) -> str:
    """A digest of a part's records in these rows, and of those that they own in the heap."""
    roles = {role: _field(slot, path) for role, path in part.in_slot.items()}
    roles |= {role: _field(ticket, path) for role, path in part.in_ticket.items()}
    if isinstance(part.part, PoolPart):
        roles |= {role: getattr(part.part, role) for role in ROLES.values()}
    return digest(describe(record(**roles)))


def _field(layout: np.dtype[Any], path: str) -> np.dtype[Any]:
    for name in path.split("."):
        layout = layout[name]
    return layout.base


def describe(layout: np.dtype[Any], path: str = "") -> Iterable[str]:
    """A line for each field, in order: its path, shape and type, or what its block holds."""
    if layout.shape:
        yield from describe(layout.base, f"{path}{list(layout.shape)}.")
    elif (holds := tag_of(layout, "holds")) is not None:
        yield f"{path}{holds if isinstance(holds, str) else digest(describe(holds))}"
    elif (entry := tag_of(layout, "entry")) is not None:
        yield from describe(entry, f"{path}entry.")
    elif layout.names is None:
        yield f"{path}{layout.str}"
    else:
        for name in layout.names:
            yield from describe(layout[name], f"{path}{name}.")


def digest(lines: Iterable[str]) -> str:
    return hashlib.blake2b("\n".join(lines).encode(), digest_size=8).hexdigest()
