"""Kernels work for entries, and for code that numba compiles in its usual way."""

import numba

from stream_cp.native import jit
from stream_cp.native.outlined import outlined_kernel

# Too long for the optimizer to paste in, so it specializes the entry's copy for `limit=2`.
LONG_FUNCTION = "def scramble(x, limit):\n{}    return x".format(
    "".join(f"    x = 3 * x + {step} if x % 7 < limit else x // 3\n" for step in range(60))
)


def test_an_entrys_copy_of_a_kernel_is_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAM_CP_CACHE_DIR", str(tmp_path))
    scope = {"__name__": __name__}
    exec(LONG_FUNCTION, scope)
    plain = scope["scramble"]
    scramble = outlined_kernel(plain)

    entry = jit.compile_entry(lambda x: scramble(x, 2) + scramble(x + 1, 2), numba.int64)
    assert entry(5) == plain(5, 2) + plain(6, 2)
    assert numba.njit(lambda x, limit: scramble(x, limit))(5, 3) == plain(5, 3)
