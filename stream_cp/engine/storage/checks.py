"""What must be true of the engine's own stored columns, for the kernels to be safe with them."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stream_cp.buffers.sorted_table import check_table
from stream_cp.config import Config
from stream_cp.config.score import CLASSES, FORMS, POINT
from stream_cp.engine.core.batch import LONGEST_TEXT
from stream_cp.engine.core.class_state import MOST_SHARED_SCORES, SHARED_COLUMNS
from stream_cp.engine.core.rejections import LARGEST, LATEST
from stream_cp.engine.core.state import ANY_FORM, CURRENT, DISOWNED, OVERRULED, RETIRED, WAITING
from stream_cp.engine.inputs.names import Name
from stream_cp.errors import SnapshotError
from stream_cp.native.stored import Stored, between


def require(condition: Any, subject: str) -> None:
    """Refuse the snapshot unless a boolean, or each of an array of them, is true."""
    if not (condition is True or np.asarray(condition).all()):
        raise SnapshotError(f"the snapshot is damaged: {subject} cannot be right")


def check_single_values(values: Stored) -> None:
    for name, count in (values.under("counters") | {"position": values["position"]}).items():
        require(between(count, 0), f"the count of {name}")
    require(0 < values["sample"] <= 1, "the share of ids that may wait")
    require(not abs(values["clock.now"]) > LATEST, "the clock")


def check_keys(names: list[Name], members: NDArray[Any], config: Config) -> None:
    require(names[:1] == [Name()] and len(set(names)) == len(names), "the list of keys")
    longest = max(len(part.encode()) for name in names for part in name if isinstance(part, str))
    require(longest <= LONGEST_TEXT, "the length of a key")
    require(_is_among(members["form"][members["live"]], [ANY_FORM, *config.forms]), "a key's form")
    require(between(members["form"], ANY_FORM, len(FORMS) - 1), "a key's form")


def check_tickets(tickets: NDArray[Any], members: NDArray[Any]) -> None:
    slots, forms = tickets["entry"]["slot"], tickets["form"]
    require(between(slots, 0, len(members) - 1), "a pending prediction's key")
    require(between(tickets["standing"], CURRENT, OVERRULED), "a pending prediction's standing")
    require(between(forms, 0, len(FORMS) - 1), "a pending prediction's form")
    is_owned = members["live"][slots] & (members["form"][slots] == forms)
    teaches = (tickets["standing"] != DISOWNED) & (tickets["phase"] != RETIRED)
    require(is_owned | ~teaches, "a pending prediction's form")
    require(between(tickets["phase"], WAITING, RETIRED), "a pending prediction's phase")
    has_label = (tickets["phase"] != WAITING) & (tickets["phase"] != RETIRED)
    require(np.isfinite(tickets["label"] + tickets["label_time"])[has_label], "a held label")
    require(~(abs(tickets["target_time"]) > LATEST), "a target time")
    require(abs(tickets["prediction"]) <= LARGEST, "a pending prediction")


def check_windows(counts: NDArray[Any], members: NDArray[Any], config: Config) -> None:
    """A window is sorted as its key's form has it, so only a key with a form has scores."""
    has_form = members["live"] & (members["form"] != ANY_FORM)
    require(counts <= config.window_size * has_form, "the length of a window")


def check_shared_scores(columns: Stored) -> None:
    for condition in check_table(columns.under("table"), SHARED_COLUMNS, MOST_SHARED_SCORES):
        require(condition, "the scores that rare classes share")


def check_held(held: Stored, forms: NDArray[Any], config: Config) -> None:
    forms = forms[forms != POINT]
    least = np.array([_least_length(form.module, form.lists) for form in FORMS])
    require(held["length"] >= least[forms], "the length of an output")
    require(np.isfinite(held["numbers"]), "a pending output")
    require(between(held["spread"], 0, LARGEST) & (held["spread"] > 0), "an output's spread")
    of_classes = np.array([form.gives == CLASSES for form in FORMS])[forms]
    require(of_classes | (held["listing"] == 0), "the form of a packed output")
    expected = held["length"] * (of_classes & config.guarantee.per_class)
    require(held["class_tickets.count"] == expected, "the number of an output's thresholds")


def _least_length(module: str, lists: tuple[str, ...]) -> int:
    return 2 if module in ("quantiles", "density") else int(bool(lists))


def _is_among(values: NDArray[Any], allowed: Collection[int]) -> bool:
    return set(np.unique(values).tolist()) <= set(allowed)
