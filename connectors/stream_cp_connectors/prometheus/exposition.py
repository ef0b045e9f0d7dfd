"""Prometheus's text format, written by a kernel.

prometheus-client formats each sample in Python. That suits the service's few metrics, but the keys
have tens of thousands of samples, and the event loop would stand still meanwhile.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.native.entries import run_compiled
from stream_cp.native.jit import kernel
from stream_cp.native.pointers import address_of, move_bytes

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_LONGEST_NUMBER = 32
_NO_COUNT, _ABSENT = -1, -2
_NEW_LINE, _ZERO = b"\n0"


class Sample(NamedTuple):
    """One line for each label set. A NaN leaves that line out."""

    values: NDArray[Any]
    suffix: str = ""
    labels: Mapping[str, str] = {}


class Family(NamedTuple):
    """A metric, without the `stream_cp_` in front."""

    name: str
    kind: str
    help: str
    samples: Sequence[Sample]


def label_text(labels: Mapping[str, str]) -> str:
    """`name="value",...`, with the values escaped."""
    return ",".join(f'{name}="{value.translate(_ESCAPES)}"' for name, value in labels.items())


def expose(families: Sequence[Family], label_sets: Sequence[str]) -> list[bytes | memoryview]:
    """The text of `families`, whose values stand in the order of `label_sets`."""
    labels = pa.array(label_sets, pa.large_string())
    frames = list(map(_frame, families))
    room = sum(
        len(labels) * (frame.nbytes + len(frame) * _LONGEST_NUMBER) + len(frame) * labels.nbytes
        for frame in frames
    )
    # One allocation, as fresh memory costs more than filling it. What is left over is not touched.
    spare = np.empty(room, np.uint8)
    pieces: list[bytes | memoryview] = []
    for (name, kind, help, samples), frame in zip(families, frames, strict=True):
        pieces.append(f"# HELP stream_cp_{name} {help}\n# TYPE stream_cp_{name} {kind}\n".encode())
        values = np.array([sample.values for sample in samples], np.float64).T.ravel()
        if (is_absent := np.isnan(values)).all():  # a model has only some kinds of figure
            continue
        is_count = (values >= 0) & (values < 2**53) & (values == np.floor(values))
        others = pl.Series(values[~(is_count | is_absent)]).cast(pl.String).to_arrow()
        counts = np.where(is_count, values, _NO_COUNT).astype(np.int64)
        counts[is_absent] = _ABSENT
        texts = *_text_of(frame), *_text_of(labels), *_text_of(others)
        size = run_compiled(_write_lines, spare, counts, *texts)
        pieces.append(spare[:size].data)
        spare = spare[size:]
    return pieces


def compile_kernel() -> None:
    """Compile it now, so that no scrape has to wait."""
    expose([Family("", "", "", [Sample(np.zeros(1))])], [""])


def _frame(family: Family) -> pa.Array:
    """For each sample, the text before a label set and the text after it."""
    texts = []
    for _, suffix, labels in family.samples:
        own = f",{label_text(labels)}" if labels else ""
        texts += [f"stream_cp_{family.name}{suffix}{{", f"{own}}} "]
    return pa.array(texts, pa.large_string())


def _text_of(texts: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    _, offsets, data = texts.buffers()
    return np.frombuffer(data or b"", np.uint8), np.frombuffer(offsets, np.int64, len(texts) + 1)


def _write_lines(
    out: Any,
    counts: Any,
    frames: Any,
    frame_starts: Any,
    labels: Any,
    label_starts: Any,
    others: Any,
    other_starts: Any,
) -> int:
    """Write a line for each of `counts`. For `_NO_COUNT`, its value is the next of `others`."""
    size, other, samples = 0, 0, len(frame_starts) // 2
    for row in range(len(label_starts) - 1):
        for sample in range(samples):
            count = counts[row * samples + sample]
            if count == _ABSENT:
                continue
            size = _add_text(out, size, frames, frame_starts, 2 * sample)
            size = _add_text(out, size, labels, label_starts, row)
            size = _add_text(out, size, frames, frame_starts, 2 * sample + 1)
            if count == _NO_COUNT:
                size, other = _add_text(out, size, others, other_starts, other), other + 1
            else:
                size = _add_digits(out, size, count)
            out[size] = _NEW_LINE
            size += 1
    return size


@kernel
def _add_text(out: Any, size: int, texts: Any, starts: Any, index: int) -> int:
    length = starts[index + 1] - starts[index]
    move_bytes(address_of(out) + size, address_of(texts) + starts[index], length)
    return size + length


@kernel
def _add_digits(out: Any, size: int, count: int) -> int:
    end, rest = size + 1, count
    while rest >= 10:
        end, rest = end + 1, rest // 10
    for place in range(end - 1, size - 1, -1):
        out[place], count = _ZERO + count % 10, count // 10
    return end
