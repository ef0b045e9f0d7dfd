"""The hashes under which names are stored. They seed each slot's noise, so they never change."""

import functools
import hashlib
from collections.abc import Iterable, Sequence
from itertools import count, starmap
from operator import add, itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from stream_cp.engine.core.shared_state import NAME_HASHES
from stream_cp.engine.inputs.horizon_lengths import horizon_length


class NameHashes(NamedTuple):
    """For each name: the hash of its key, that of its whole tuple, and its `NAME_HASHES`."""

    key: NDArray[np.int64]
    name: NDArray[np.int64]
    shared: NDArray[np.void]


def hash_text(text: str) -> int:
    """A text's 64-bit hash. It is odd, so never 0."""
    digest = hashlib.blake2b(text.encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True) | 1


def hash_names(names: Sequence[tuple[Any, ...]]) -> NameHashes:
    """A tuple is hashed as `ascii` writes it. Its key, and the rest, are each written once."""
    keys, key_places = _distinct(list(map(itemgetter(0), names)))
    rests, rest_places = _distinct(list(map(itemgetter(1, 2, 3), names)))
    starts = list(map([b"(%a, " % key for key in keys].__getitem__, key_places))
    ends = map([b"%a, %a, %a)" % rest for rest in rests].__getitem__, rest_places)
    series_ends = map([b"%a, %a)" % rest[:2] for rest in rests].__getitem__, rest_places)
    series, series_places = _distinct(list(map(add, starts, series_ends)))
    shared = np.array(list(starmap(_rest_hashes, rests)), NAME_HASHES).take(rest_places)
    shared["series"] = _hashes(series).take(series_places)
    return NameHashes(
        _hashes(map(str.encode, keys)).take(key_places), _hashes(map(add, starts, ends)), shared
    )


def _hashes(texts: Iterable[bytes]) -> NDArray[np.int64]:
    """`hash_text` of each, in half the time."""
    digests, new_hasher = [], hashlib.blake2b(digest_size=8).copy
    for text in texts:
        hasher = new_hasher()
        hasher.update(text)
        digests.append(hasher.digest())
    return np.frombuffer(b"".join(digests), "<i8") | 1


def _distinct(values: list[Any]) -> tuple[list[Any], list[int]]:
    """The distinct values, and each one's place among them."""
    places = dict(zip(dict.fromkeys(values), count()))
    return list(places), list(map(places.__getitem__, values))


@functools.lru_cache(maxsize=4096)
def _rest_hashes(version: str | None, group: str | None, horizon: str | None) -> tuple[Any, ...]:
    """`NAME_HASHES`, with 0 for the series."""
    tuples = (hash_text(ascii((part,))) for part in (version, horizon))
    texts = (hash_text(part) if part else 0 for part in (group, horizon))
    return 0, *tuples, horizon_length(horizon), *texts
