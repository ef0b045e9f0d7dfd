"""State that keys share is stored under hashes. Row numbers and counts are worked out anew."""

from collections.abc import Sequence

from stream_cp.engine.assembly.shared import ROLES
from stream_cp.engine.core.batch import LONGEST_TEXT
from stream_cp.engine.inputs.name_hashes import hash_names
from stream_cp.engine.inputs.names import Name
from stream_cp.engine.pools import membership
from stream_cp.engine.storage.checks import require
from stream_cp.native.entries import run_compiled
from stream_cp.native.store import Store
from stream_cp.native.stored import Stored, between

_DERIVED = {
    *(f"engine.{name}" for name in ("slots", "longer", "series", "horizons", "shortest")),
    *(f"membership.rows.{role}" for role in ROLES.values()),
}


def without_derived(columns: Stored) -> Stored:
    """The columns of a shared ledger, or of the members, that a snapshot holds."""
    return Stored({name: each for name, each in columns.items() if name not in _DERIVED})


def reconnect(core: Store, names: Sequence[Name]) -> None:
    """Tie the slots of a loaded core to their series, horizons and pools."""
    memberships = core["state.members"]["membership"]
    if slots := (memberships["name"]["series"] == 0).nonzero()[0].tolist():  # from format 1
        memberships["name"][slots] = hash_names([names[slot] for slot in slots]).shared
    require(core["state.members"]["live"] | (memberships["pool"] == 0), "a key's pool")
    lengths = core["state.pools.rows"]["engine"]["name"]["length"]
    require(between(lengths, 0, LONGEST_TEXT), "the name of a pool")
    if any(core[f"state.{ledger}.count"] for ledger in ROLES) or memberships["pool"].any():
        require(run_compiled(membership.reconnect, core.address), "a key's pool")
