"""A series' labels and shortest-horizon errors, which all its horizons forecast from.

Each target gets one entry, however many horizons its label settles. Lags count entries.
"""

import numpy as np

from stream_cp.native.jit import kernel
from stream_cp.native.records import Record, record
from stream_cp.native.simd import WIDTH, Lanes, joined, load, store

RING = 128  # entries; a power of two
LAGS = 64  # seasons are shorter than this
FARTHEST = 1e30  # the ring has 32 bits
WILD = 10.0  # in the series' usual errors

LEVELS = record(
    **dict.fromkeys(("error", "size", "usual_error", "recent_error"), np.float64),
    **dict.fromkeys(("bias", "recent_bias", "level", "recent_level", "steps"), np.float64),
)
"""The newest error; and running means of predictions' and errors' sizes, errors and labels.

`steps` is the mean log of how many entries ahead those errors were forecast.
"""

HISTORY = record(
    count=np.int64,
    label=np.float64,  # the newest entry's
    target_time=np.float64,
    horizon=np.float64,
    origin=np.float64,  # `labels` are counted from here
    now=LEVELS,
    before=LEVELS,  # the same without the newest entry, which a shorter horizon may yet replace
    rises=np.uint64,  # a bit for each entry, the newest lowest
    falls=np.uint64,
    labels=(np.float32, RING),
    errors=(np.float32, RING),
)

SEASONS = record(agreed=(np.float32, LAGS), compared=(np.float32, LAGS))
"""At each lag, how often a pool's labels moved the same way, less how often the opposite way."""
LEAST_AGREEMENT, LAG_PENALTY = 0.03, 0.004
# Those of each byte in turn, and of one more, since a load takes two.
_BITS = np.unpackbits(np.arange(257).astype(np.uint8), bitorder="little").astype(np.float32)


@kernel
def is_new_target(history: Record, label: float, target_time: float, seen: int) -> bool:
    """`seen` is the count of entries at the slot's last label: no slot has two for one target."""
    if not history.count or label != history.label or seen == history.count:
        return True
    return target_time != history.target_time and not np.isnan(target_time)


@kernel
def add_entry(history: Record, label: float, target_time: float) -> None:
    if not history.count:
        history.origin = history.label = label
    history.rises = history.rises << np.uint64(1) | np.uint64(label > history.label)
    history.falls = history.falls << np.uint64(1) | np.uint64(label < history.label)
    history.labels[history.count & (RING - 1)] = _in_range(label - history.origin)
    history.count += 1
    history.label, history.target_time, history.before = label, target_time, history.now


@kernel
def set_error(history: Record, prediction: float, horizon: float, ahead: int) -> None:
    """Make this forecast's error the newest entry's."""
    now, before, count = history.now, history.before, history.count
    error, share = history.label - prediction, 1 / count
    history.horizon, now.error = horizon, error
    history.errors[(count - 1) & (RING - 1)] = _in_range(error)
    if count > 3 and before.usual_error:
        error = min(max(error, -WILD * before.usual_error), WILD * before.usual_error)
    now.size = _towards(before.size, abs(prediction), max(share, 0.02))
    now.usual_error = _towards(before.usual_error, abs(error), max(share, 0.02))
    now.steps = _towards(before.steps, np.log(ahead) if ahead > 1 else 0.0, max(share, 0.02))
    now.recent_error = _towards(before.recent_error, abs(error), max(share, 0.25))
    now.bias = _towards(before.bias, error, max(share, 0.05))
    now.recent_bias = _towards(before.recent_bias, error, max(share, 0.3))
    now.level = _towards(before.level, prediction + error, max(share, 0.02))
    now.recent_level = _towards(before.recent_level, prediction + error, max(share, 0.12))


@kernel
def _towards(mean: float, value: float, share: float) -> float:
    return mean + share * (value - mean)


@kernel
def _in_range(value: float) -> float:
    return min(max(value, -FARTHEST), FARTHEST)


@kernel
def holds(history: Record, back: int) -> bool:
    """Whether there is an entry this many before the newest."""
    return 0 <= back < min(history.count, RING)


@kernel
def label_at(history: Record, back: int) -> float:
    return history.origin + history.labels[(history.count - 1 - back) & (RING - 1)]


@kernel
def error_at(history: Record, back: int) -> float:
    """0 if there is none."""
    return history.errors[(history.count - 1 - back) & (RING - 1)] * holds(history, back)


@kernel
def count_moves(seasons: Record, rises: np.uint64, falls: np.uint64, entries: int) -> None:
    """Compare a series' newest move with each earlier one."""
    one = np.uint64(1)
    newest = np.int64(rises & one) - np.int64(falls & one)
    known = (
        ~np.uint64(0) >> np.uint64(LAGS - min(entries - 1, LAGS)) if entries > 1 else np.uint64(0)
    )
    for lag in range(0, LAGS, WIDTH):
        moves = _bits(rises & known, lag) - _bits(falls & known, lag)
        store(seasons.agreed, lag, load(seasons.agreed, lag) + moves * newest)
        store(seasons.compared, lag, load(seasons.compared, lag) + _bits(known, lag))


@kernel
def _bits(word: np.uint64, first: int) -> Lanes:
    """Sixteen bits as numbers, the lowest first."""
    low = np.int64(word >> np.uint64(first))
    return joined(load(_BITS, 8 * (low & 255)), load(_BITS, 8 * (low >> 8 & 255)))


@kernel
def find_season(seasons: Record, series: int) -> int:
    """The lag at which moves agree most, or 0. A multiple of a season must be clearly better."""
    season, best = 0, LEAST_AGREEMENT
    memory = 1000.0 * series
    kept = memory / max(seasons.compared[0], memory)
    for lag in range(LAGS):
        seasons.agreed[lag] *= kept
        seasons.compared[lag] *= kept
        compared = seasons.compared[lag] + 0.5 * series + 20
        agreement = (seasons.agreed[lag] - np.sqrt(compared)) / compared * (1 - LAG_PENALTY * lag)
        if lag > 1 and agreement > best:
            season, best = lag, agreement
    return season
