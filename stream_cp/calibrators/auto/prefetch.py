"""Loading the parts of a key's model that its next event will touch: about a fifth of it."""

from stream_cp.calibrators.auto import histogram, periods, recent
from stream_cp.calibrators.auto.forecaster import FORECASTER
from stream_cp.calibrators.auto.state import model_of, scanner_of
from stream_cp.native.heap import block_address
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of
from stream_cp.native.prefetching import load_soon
from stream_cp.native.records import Record, offset_of
from stream_cp.parts import KNOTS, CalibratorCall

_AVERAGES_SIZE = offset_of(FORECASTER, "centre")
_SCANNER_HEAD = offset_of(periods.SCANNER, "autocovariances")
_USUAL_BINS = 40  # on each side of zero
_SHORT_TABLE = 80  # words; only the cycle itself knows which cell of a longer one is next


def load_model(c: CalibratorCall) -> None:
    state, loads = c.state, c.event.loads
    if not state.model.block:
        return
    model, position = model_of(c), state.timing.predictions
    load_soon(loads, address_of(model.forecaster), _AVERAGES_SIZE)
    _load_regression(loads, model.forecaster.centre)
    _load_regression(loads, model.forecaster.scale)
    _load_histogram(loads, model.scores)
    _load_histogram(loads, model.errors)
    _load_scanner(loads, scanner_of(c, state.fine), position)
    if state.coarse.block:
        _load_scanner(loads, scanner_of(c, state.coarse), position // periods.STRIDE)
    for table in (state.short, state.long):
        if 0 < table.length <= _SHORT_TABLE:
            load_soon(loads, block_address(c.heap, table.block), 8 * table.length)


@kernel
def _load_regression(loads: Record, ridge: Record) -> None:
    load_soon(loads, address_of(ridge.weights), 4 * len(ridge.weights))
    start = address_of(ridge.examples) - 4  # from `waiting`
    load_soon(loads, start, address_of(ridge.examples.weights) + 16 - start)


@kernel
def _load_histogram(loads: Record, own: Record) -> None:
    load_soon(loads, address_of(own.counts) + 4 * (histogram.HALF - _USUAL_BINS), 8 * _USUAL_BINS)
    load_soon(loads, address_of(own.knots), 4 * KNOTS + 24)  # and the fields that follow


@kernel
def _load_scanner(loads: Record, scanner: Record, index: int) -> None:
    load_soon(loads, address_of(scanner), _SCANNER_HEAD)
    recent.load_index(loads, scanner.scores, index)
    recent.load_index(loads, scanner.predictions, index)
