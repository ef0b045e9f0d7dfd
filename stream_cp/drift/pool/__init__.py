"""Drift alarms for a pool as a whole, and for its segments.

1. Each label is scored and ranked against its own key's past. A key counts once in a round.
2. Each scope bets on its labels' ranks, as a key does, and an alarm needs that evidence. It also
   needs the scope's chart of round means (`round_chart`) to pass its limit. A segment's chart is of
   its mean less that of the rest, so that what moves all keys does not move it.
3. A segment *explains* a change if the rest of the pool moved less than a third as far. The one
   that splits the pool best raises the alarm; if none explains it, the pool does.
4. Until a segment has settled, its labels count in no other scope. So it is reported once, and a
   second segment that breaks is still found.
5. While a scope's incident is open, the alarms of its keys join it.
6. Where a series' forecasts overlap, one shock is in the errors of all its horizons, and stays in
   the longer ones for many rounds. So only the shortest counts in the pool and its segments. A
   longer one counts in its horizon's segment, whose errors must grow for longer than a shock stays.
"""

from typing import Any

import numpy as np

from stream_cp.config import Config
from stream_cp.config.drift import MOST_SEGMENTS
from stream_cp.drift.pool.labels import fold, see_label, see_prediction
from stream_cp.drift.pool.rounds import close_round
from stream_cp.drift.pool.state import (
    JOINED_WORDS,
    MOST_SCOPES,
    POOL_STATE,
    SCOPE_WORDS,
    SETTINGS,
    TABLES_WORDS,
    TEXT_WORDS,
    check_stored,
)
from stream_cp.drift.raised import OWN_FIELDS, RAISED
from stream_cp.drift.round_chart import SCORED, TUNING, USUAL
from stream_cp.native.records import record
from stream_cp.sharing import PoolPart

_MOST_BUILT_IN = 64  # scopes in a pool without `drift.segments`: those of groups and horizons


def build(config: Config) -> PoolPart:
    segments = len(config.drift.segments)
    most_scopes = MOST_SCOPES if segments else _MOST_BUILT_IN
    hooks: dict[str, Any] = {"see_label": see_label, "fold": fold, "close_round": close_round}
    return PoolPart(
        hooks | ({"see_prediction": see_prediction} if segments else {}),
        SETTINGS,
        {
            "limits": TUNING._asdict(),
            "first_feature": len(config.inputs) - segments,
            "segments": segments,
            "most_scopes": most_scopes,
        },
        state=USUAL,
        series=record(shortest=np.float64, lag=np.int32, is_known=np.bool_),
        frozen=record(values=(np.int64, segments * TEXT_WORDS)),
        note=record(
            error=np.float64,
            rank=np.float64,
            stake=np.float64,
            scored=SCORED,
            overlap=np.int32,
            is_scored=np.bool_,
            signed=np.bool_,
            scopes=(np.uint8, OWN_FIELDS + MOST_SEGMENTS),
            values=(np.int64, segments * TEXT_WORDS),
        ),
        pool=POOL_STATE,
        alarm=RAISED,
        heap_words=(most_scopes * SCOPE_WORDS + JOINED_WORDS + TABLES_WORDS) * 5 // 4,
        check_shared=check_stored,
        works_alone=segments > 0,
        version=2,
    )
