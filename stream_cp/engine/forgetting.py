"""Taking keys out of a state between batches, and putting its counts right."""

from collections.abc import Sequence

import numpy as np

from stream_cp.engine.core.state import ANY_FORM, COUNTERS, DISOWNED
from stream_cp.engine.stages import slot_reset
from stream_cp.native.entries import run_compiled
from stream_cp.native.store import Store


def forget_slots(core: Store, slots: Sequence[int]) -> None:
    """Clear these live slots. Their pending predictions stay, but will teach them nothing."""
    for slot in slots:
        run_compiled(slot_reset.forget, core.address, slot)
    members, tickets = core["state.members"], core["state.pending.rows"]["engine"]
    core["state.live"] -= len(slots)
    core["state.key_bytes"] -= members["bytes"][slots].sum()
    members["form"][slots], members["live"][slots], members["bytes"][slots] = ANY_FORM, False, 0
    tickets["standing"][np.isin(tickets["entry"]["slot"], slots)] = DISOWNED


def recount(core: Store) -> None:
    """Count only what the present slots hold and have seen, after others were left out."""
    members, tickets = core["state.members"], core["state.pending.rows"]["engine"]
    slots = core["state.slots"]["engine"]
    seen = {name: slots[name]["count"].sum() for name in ("predictions", "labels")}
    seen["covered"] = slots["covered"].sum()
    core["state"] = {
        "key_bytes": members["bytes"][members["live"]].sum(),
        "output_bytes": tickets["output_bytes"].sum(),
        "taken_early": np.count_nonzero(core["state.early.rows"]["taker"]),
        "counters": dict.fromkeys(COUNTERS.names or (), 0) | seen,
    }
