"""From a config to a working core.

1. Each part is built from the config, and declares its records and hooks.
2. The parts' records are laid side by side, in one row for a slot and one for a ticket.
3. The rows' offsets and the hooks' addresses go into the core's `wiring`. The engine's kernels read
   them from there, so they are compiled once for all configs.
4. The score of any form but a point forecast is wired only when an event first has that form.
"""

import functools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from stream_cp.addons import AddonCall
from stream_cp.buffers.directory import DIRECTORY, directory_of, directory_words
from stream_cp.buffers.sorted_table import table_words
from stream_cp.buffers.window import WINDOW
from stream_cp.buffers.windowing import Windowing
from stream_cp.config import Config
from stream_cp.config.calibrator import METHODS
from stream_cp.config.score import (
    CLASSES,
    FORMS,
    MOST_OWN_THRESHOLDS,
    MOST_VALUES,
    NOT,
    POINT,
    ScoreSettings,
)
from stream_cp.drift import detector
from stream_cp.engine.assembly.join_rules import join_rules
from stream_cp.engine.assembly.shared import ROLES, shared_rows, wire_sharing
from stream_cp.engine.assembly.wiring import (
    Wires,
    build_addons,
    build_part,
    build_pool_parts,
    hooks_of,
)
from stream_cp.engine.core.alarm_budget import OPENING_CREDIT
from stream_cp.engine.core.batch import ALARM, OUTCOME
from stream_cp.engine.core.class_state import (
    MOST_SHARED_SCORES,
    OWN_THRESHOLDS,
    SHARED_COLUMNS,
    SHARED_SCORES,
    TAIL_SCORES,
)
from stream_cp.engine.core.hook_arguments import StepCall
from stream_cp.engine.core.layout import ADDON, CORE, FORM, STEP
from stream_cp.engine.core.ledger import ENTRY
from stream_cp.engine.core.state import (
    ANY_FORM,
    APPOINTMENT,
    EARLY_LABEL,
    MEMBER,
    SETTLED,
    SLOT,
    TEXT,
    TICKET,
)
from stream_cp.engine.stages import set_hooks
from stream_cp.engine.stages.slot_size import WORD_BYTES
from stream_cp.native.heap import BLOCK
from stream_cp.native.hooks import compile_ahead
from stream_cp.native.records import NOTHING, Layout, offset_of, offsets_of, record, tag_of
from stream_cp.native.store import Store
from stream_cp.parts import BAND, TAIL, CalibratorCall, DetectorCall, Part, ScoreCall
from stream_cp.scores import residual
from stream_cp.scores.codes import class_code
from stream_cp.scores.forecast import ForecastCall
from stream_cp.sharing import PoolCall

# Covers a split at every level of several windows, and the ids that a step keeps.
WINDOW_WORDS = 4096


class Calibration(NamedTuple):
    """A calibrator and its window, set up for scores of one shape."""

    config: Config
    part: Part
    windowing: Windowing

    @classmethod
    def of(cls, config: Config, folded: bool) -> "Calibration":
        asked, module = config.calibrator, f"calibrators.{METHODS[config.calibrator.method].module}"
        if config.guarantee.module:
            module = f"guarantees.{config.guarantee.module}"
        windowing = Windowing(config.window_size, asked.window_decay, asked.weights, folded)
        return cls(config, build_part(module, config), windowing)


def _one_sided(config: Config) -> ScoreSettings:
    """Score settings under which a config has upper tails only."""
    return ScoreSettings(kind="lac") if config.score.kind == "auto" else config.score


def _fill(entry: np.void, values: Mapping[str, int]) -> None:
    for name, value in values.items():
        entry[name] = value


def _most_block_bytes(layout: np.dtype[Any]) -> int:
    """What the blocks of a ticket take. Each holds one record."""
    if (holds := tag_of(layout, "holds")) is not None:
        return WORD_BYTES * (holds.itemsize // 8 + 1)
    fields = (_most_block_bytes(layout.base[name]) for name in layout.base.names or ())
    return math.prod(layout.shape) * sum(fields)


class Assembly:
    """All that follows from a config and never changes. Engines with one config share it."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.score = residual.build(config)
        self.detector = detector.build(config, class_code(config.score.binary_classes[1]))
        self.addons, self.pool_parts = build_addons(config), build_pool_parts(config)
        self.optional_parts = self.addons | self.pool_parts
        self.shared_rows = shared_rows(self.pool_parts)
        self.point_calibration = self.other_calibration = Calibration.of(
            config, folded=not config.signed
        )
        if set(config.forms) != {POINT}:
            self.other_calibration = Calibration.of(
                replace(config, score=_one_sided(config)), folded=False
            )
        self.calibrator, self.windowing = (
            self.point_calibration.part,
            self.point_calibration.windowing,
        )

        levels, tails = len(config.coverages), len(config.tails)
        calibration = {
            "window": WINDOW,
            "own_thresholds": record(own=OWN_THRESHOLDS, by_tail=(np.float64, (levels,))),
            "calibrator": self.calibrator.state,
            "tracks": (self.calibrator.track, (tails,)),
        }
        self.slot = record(
            engine=SLOT,
            score=self.score.state,
            detector=self.detector.state,
            addons=self._addon_records("state"),
            shared_scores=SHARED_SCORES,
            classes=directory_of(record(**calibration)),
            **calibration,  # last, so that a class's entry can pass for the end of a slot
        )
        self.ticket = record(
            engine=TICKET,
            bounds=(np.float64, (levels, 2)),
            thresholds=(np.float64, (tails,)),
            frozen=self.calibrator.frozen,
            issued=(self.calibrator.issued, (tails,)),
            addons=self._addon_records("frozen"),
        )
        self.bands = record(bands=(BAND, (levels,)), addons=self._addon_records("announcement"))
        self.outcome = record(
            engine=OUTCOME, bands=(BAND, (levels,)), addons=self._addon_records("judged")
        )
        self.alarm = record(engine=ALARM, detector=self.detector.alarm)

        # This process wires them in the opposite order. They meet among the pools' small hooks.
        for part in reversed(self.pool_parts.values()):
            compile_ahead(*reversed(hooks_of(part, PoolCall).values()))
        compile_ahead(*reversed(hooks_of(self.calibrator, CalibratorCall).values()))
        compile_ahead(*reversed(hooks_of(self.detector, DetectorCall).values()))
        self._wires = Wires()
        self._forms = np.zeros(len(FORMS), FORM)
        of_classes = {"lists": 2, "heap_words": self._class_words()}
        for number, form in enumerate(FORMS):
            shape = {"gives": form.gives, "lists": len(form.lists), "spare_lists": form.spare_lists}
            _fill(self._forms[number], shape | of_classes if form.gives == CLASSES else shape)
        self.held_lists = self._forms["lists"] + self._forms["spare_lists"]
        self._forms["recentred"][list(config.recentred)] = True
        self._wiring = self._wire()
        self._calibrations = [
            self._wire_calibration(m) for m in (self.point_calibration, self.other_calibration)
        ]
        rows = {"state": self.slot, "frozen": self.ticket, "announced": self.bands}
        self._sharing = wire_sharing(self.pool_parts, rows | self.shared_rows, self._wires)

    def wire_form(self, number: int) -> None:
        """Compile a form's score, or load it. Most engines never need most of them."""
        if number > POINT and not self._forms[number]["bound"]:
            part = build_part(f"scores.{FORMS[number].module}", self.config)
            hooks = dict(set_hooks.HOOKS)
            if FORMS[number].gives != CLASSES:
                del hooks["teach"]
            compile_ahead(*reversed(hooks_of(Part(hooks), StepCall).values()))
            stages = self._wires.connect(Part(hooks), StepCall)
            _fill(self._forms[number], stages | self._wires.connect(part, ForecastCall))

    def calibrator_gauges(
        self, slots: NDArray[Any], forms: NDArray[Any]
    ) -> dict[str, NDArray[Any]]:
        point, other = (
            calibration.part.gauges(
                slots["calibrator"], slots["tracks"][:, : len(calibration.config.tails)]
            )
            for calibration in (self.point_calibration, self.other_calibration)
        )
        is_other = (forms > POINT) & ~np.isin(forms, self.config.recentred)
        return {name: np.where(is_other, other[name], point[name]) for name in point}

    def new_core(self, partitions: int) -> Store:
        """The record that the kernels work on, with no events seen."""
        core = self._blank_core.copy()
        core["rules.terms.per_second"] = 1 / (partitions * self.config.drift.false_alarm_seconds)
        for path, layout in self._ledgers.items():
            core.attach(f"{path}.rows", np.zeros(3, layout), 1)  # room for a first key
            core.attach(f"{path}.buckets", np.zeros(16, np.int32), 16)
        for path in ("point_calibration.tails", "other_calibration.tails"):  # steps write to them
            core[path] = core[path].copy()
        core.attach("steps", np.zeros(16, STEP), 0)
        core.attach("sharing.notes", np.zeros(1, self.shared_rows["note"]), 0)  # hooks get one
        return core

    @functools.cached_property
    def _blank_core(self) -> Store:
        """All that new cores have in common. Its tables are empty, or never change."""
        values = {
            "state": self._fresh_state(),
            "indexes": {"schedule": np.zeros(0, APPOINTMENT), "matches": np.zeros(0, np.int32)},
            "rules": self._rules(),
            "wiring": self._wiring,
            "point_calibration": self._calibrations[0],
            "other_calibration": self._calibrations[1],
            "forecast.source.form": ANY_FORM,
            "sharing": self._sharing,
            "segment": dict.fromkeys(("order", "groups", "group_ends"), np.zeros(0, np.int32)),
        }
        return Store(CORE, values)

    @functools.cached_property
    def _ledgers(self) -> dict[str, Layout]:
        """The layout of each one's rows."""
        rows = {"pending": self.ticket, "early": EARLY_LABEL, "settled": SETTLED, "texts": TEXT}
        rows |= {"marks": ENTRY} | {name: self.shared_rows[role] for name, role in ROLES.items()}
        indexes = {"indexes.queues": ENTRY, "indexes.aliases": ENTRY}
        return {f"state.{name}": layout for name, layout in rows.items()} | indexes

    def _class_words(self) -> int:
        """The most that one label of a class allocates for it."""
        if not (self.config.covers_each_class or self.config.guarantee.by_class):
            return 0
        shared = table_words(SHARED_COLUMNS, MOST_SHARED_SCORES)
        return 2 * directory_words(self.slot.itemsize // 8) + shared + self.calibrator.heap_words

    def _addon_records(self, role: str) -> Layout:
        records = {name: getattr(part, role) for name, part in self.optional_parts.items()}
        return record(unused=NOTHING, **records)

    def _wire_calibration(self, calibration: Calibration) -> dict[str, Any]:
        config = calibration.config
        tails = np.zeros(len(config.tails), TAIL)
        tails["index"] = range(len(tails))
        tails["level"], tails["side"], tails["alpha"] = zip(*config.tails, strict=True)
        return self._wires.connect(calibration.part, CalibratorCall) | {
            "tails": tails,
            "sides": len(tails) // len(config.coverages),
            "signed": config.signed,
            "windowing": calibration.windowing.settings(),
        }

    def _wire_addons(self) -> NDArray[np.void]:
        table = np.zeros(len(self.addons), ADDON)
        rows = {
            "state": self.slot,
            "frozen": self.ticket,
            "announced": self.bands,
            "judged": self.outcome,
        }
        for entry, (name, addon) in zip(table, self.addons.items(), strict=True):
            _fill(entry, self._wires.connect(addon, AddonCall))
            for role, row in rows.items():
                entry[role] = offset_of(row, "addons") + offset_of(row["addons"], name)
        return table

    def _wire(self) -> dict[str, Any]:
        wiring: dict[str, Any] = {
            "blocks": np.array(offsets_of(self.slot, BLOCK), np.int64),
            "directories": np.array(offsets_of(self.slot, DIRECTORY), np.int64),
            "ticket_blocks": np.array(offsets_of(self.ticket, BLOCK), np.int64),
            "ticket_block_bytes": _most_block_bytes(self.ticket),
            "track_size": self.calibrator.track.itemsize,
            "issued_size": self.calibrator.issued.itemsize,
        }
        for row in (self.slot, self.ticket):
            wiring |= {name: offset_of(row, name) for name in (row.names or ())[1:]}
        wiring |= self._wires.connect(self.score, ScoreCall, "score_")
        wiring |= self._wires.connect(self.detector, DetectorCall, "detector_")
        return wiring | {"forms": self._forms, "addons": self._wire_addons()}

    def _fresh_state(self) -> dict[str, Any]:
        return {
            "sample": 1,
            "last_sweep": -np.inf,
            "clock.now": np.nan,
            "prediction_budget.credit": OPENING_CREDIT,
            "label_budget.credit": OPENING_CREDIT,
            "members": np.zeros(0, MEMBER),
            "slots": np.zeros(0, self.slot),
            "heap.words": np.zeros(0, np.int64),
        }

    def _rules(self) -> dict[str, Any]:
        config, guarantee = self.config, self.config.guarantee
        parts = self.score, self.calibrator, self.detector, *self.optional_parts.values()
        # An output's lists and pieces; and for each class, perhaps a ticket and a calibrator.
        value_words = 8 + 6 * len(config.coverages) + self.ticket.itemsize // 4
        class_words = self.slot.itemsize // 4 + self.calibrator.heap_words
        own_scores = round(TAIL_SCORES / (1 - max(config.coverages)))
        negative, _ = config.score.binary_classes
        return {
            "seed": config.seed,
            "minimum": config.interval.bounds[0],
            "maximum": config.interval.bounds[1],
            **join_rules(config),
            "terms.per_event": 1 / config.drift.false_alarm_labels,
            "never_empty": config.calibrator.method == "auto",
            "per_class": guarantee.per_class,
            "positive_class": class_code(config.score.binary_classes[1]),
            "coverage": config.coverage,
            "decision_threshold": config.performance.threshold,
            "by_class": guarantee.by_class,
            "own_scores": config.covers_each_class * min(own_scores, config.window_size),
            "all_but_positive": class_code(negative) if negative.startswith(NOT) else np.nan,
            "most_values": MOST_OWN_THRESHOLDS if guarantee.per_class else MOST_VALUES,
            "value_words": value_words + guarantee.by_class * class_words,
            "levels": len(config.coverages),
            "features": len(config.inputs),
            "heap_words": WINDOW_WORDS + sum(part.heap_words for part in parts),
        }


assemble = functools.lru_cache(maxsize=64)(Assembly)
