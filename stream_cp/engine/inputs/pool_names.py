"""The `pool` field, as a code for each row and a table of the distinct names."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from stream_cp.engine.core.batch import LONGEST_TEXT, POOL_NAME
from stream_cp.engine.core.rejections import Rejection
from stream_cp.engine.inputs.columns import Refusals, read_text, refuse
from stream_cp.engine.inputs.name_hashes import hash_text

NO_POOLS = {"pools": np.zeros(0, np.int32), "pool_names": np.zeros(0, POOL_NAME)}
_LONG_POOL = Rejection("too_long", "the pool is longer than 256 bytes")


def read_pools(column: Any, refused: Refusals) -> dict[str, NDArray[Any]]:
    """A batch's `pools`, which are -1 where no pool is named, and its `pool_names`."""
    encoded = read_text(column, "pool", refused).dictionary_encode()
    texts = encoded.dictionary.cast(pa.large_string()).to_pylist()
    names = np.zeros(len(texts) + 1, POOL_NAME)  # the last is for -1
    for name, text in zip(names, texts, strict=False):
        given = np.frombuffer((text or "").encode(), np.uint8)
        name["hash"], name["length"] = hash_text(text or ""), len(given)
        name["text"][: len(given)] = given[:LONGEST_TEXT]
    codes = encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    lengths = names["length"][codes]
    refuse(refused, lengths > LONGEST_TEXT, _LONG_POOL)
    return {"pools": np.where(lengths > 0, codes, -1).astype(np.int32), "pool_names": names}
