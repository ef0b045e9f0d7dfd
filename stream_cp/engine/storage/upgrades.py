"""What becomes of each part's stored columns, when the engine's part is not the snapshot's."""

from collections.abc import Callable, Mapping

from stream_cp.engine.assembly import Assembly
from stream_cp.engine.storage.config_changes import recalibrates
from stream_cp.engine.storage.container import Chunk
from stream_cp.engine.storage.versions import (
    CALIBRATOR,
    DETECTOR,
    ENGINE,
    ENGINE_MIGRATIONS,
    ENGINE_VERSION,
    Version,
    by_role,
    part_fingerprint,
    stored_parts,
)
from stream_cp.errors import SnapshotError
from stream_cp.native.stored import Stored
from stream_cp.sharing import PoolPart

INCIDENTS = "state.incident."  # the user's own, so they outlive any detector


class Upgrades:
    """Keeps, migrates or drops each part. `old` is this release under the snapshot's config."""

    def __init__(self, versions: Mapping[str, Version], old: Assembly, new: Assembly) -> None:
        self._config, self._engine_version = old.config, versions[ENGINE].number
        self._parts, before = stored_parts(new), stored_parts(old)
        newest = {name: each.part.version for name, each in before.items()}
        newest[ENGINE] = ENGINE_VERSION
        for name, (number, _) in versions.items():
            if not 0 < number <= newest.get(name, number):
                raise SnapshotError(f"the snapshot's {name} was written by a newer release")

        self.dropped = {CALIBRATOR} if recalibrates(old, new) else set()
        self._migrations: dict[str, list[Callable[[Stored], Stored]]] = {}
        for name in before.keys() & self._parts.keys() - self.dropped:
            part, stored = before[name].part, versions.get(name)
            if stored == (part.version, part_fingerprint(before[name], old.slot, old.ticket)):
                continue
            steps = range(stored.number, part.version) if stored else ()
            if steps and set(steps) <= part.migrations.keys():
                self._migrations[name] = [part.migrations[step] for step in steps]
            else:
                self.dropped.add(name)
        guarantee = old.config.guarantee
        if CALIBRATOR in self.dropped and (guarantee.inputs or guarantee.class_ratios):
            raise SnapshotError(
                "the snapshot's calibrator is not this release's, and under this guarantee "
                "a new one cannot relearn from the window"
            )

    def migrate_engine(self, chunk: Chunk) -> None:
        for step in range(self._engine_version, ENGINE_VERSION):
            if step in ENGINE_MIGRATIONS:
                ENGINE_MIGRATIONS[step](chunk, self._config)

    def apply_to_slots(self, columns: Stored) -> None:
        for name, each in self._parts.items():
            self._apply(name, columns, each.in_slot)
        self._apply_within(columns, "classes.entries", self._parts[CALIBRATOR].in_slot)
        if CALIBRATOR in self.dropped:
            for name in ("own_thresholds.by_tail", "own_thresholds.own.ready"):
                columns.pop(name, None)
                columns.pop(f"classes.entries.{name}", None)

    def apply_to_shared(self, columns: Stored, role: str) -> None:
        for name, each in self._parts.items():
            if isinstance(each.part, PoolPart):
                self._apply(name, columns, {role: f"addons.{name}"})

    def apply_to_tickets(self, columns: Stored) -> None:
        for name, each in self._parts.items():
            self._apply(name, columns, each.in_ticket)
        self._apply_within(columns, "held.class_tickets", self._parts[CALIBRATOR].in_ticket)
        if CALIBRATOR in self.dropped:
            for name in ("thresholds", "held.class_tickets.thresholds"):
                columns.pop(name, None)

    def _apply_within(self, columns: Stored, parent: str, paths: Mapping[str, str]) -> None:
        """Each class may have a calibrator of its own."""
        self._apply(CALIBRATOR, columns, {role: f"{parent}.{at}" for role, at in paths.items()})

    def _apply(self, name: str, columns: Stored, paths: Mapping[str, str]) -> None:
        if name not in self.dropped and name not in self._migrations:
            return
        own = by_role(columns, paths)
        for path in paths.values():
            for field in columns.under(path):
                del columns[f"{path}.{field}"]
        if name in self.dropped:
            kept = (at for at in own if name == DETECTOR and at.startswith(INCIDENTS))
            own = Stored({at: own[at] for at in kept})
        for migrate in self._migrations.get(name, ()) if own else ():
            own = migrate(own)
        for role, path in paths.items():
            columns.put(path, own.under(role))
