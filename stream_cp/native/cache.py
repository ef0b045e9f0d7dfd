"""Where compiled kernels are kept.

numba's own cache misses a change in a callee from another file, and needs a writable folder even
to read. This one has a file for each fingerprint, which never changes once it is written. So
processes and releases can share the folder, and it may be read-only.
"""

import contextlib
import functools
import itertools
import logging
import os
import pickle
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from numba.core import bytecode, caching, compiler, config, registry, serialize

from stream_cp.native.compiler import own_target
from stream_cp.native.fingerprint import Fingerprints

_SWITCHES = ("OPT", "BOUNDSCHECK", "DEBUGINFO_DEFAULT", "LOOP_VECTORIZE", "SLP_VECTORIZE")

log = logging.getLogger("stream_cp.compile")
_first_seen = Fingerprints()


@functools.cache
def begin_compiling() -> None:
    # numba tells symbols apart by a count, which would clash with code from other processes.
    bytecode.FunctionIdentity._unique_ids = itertools.count(uuid.uuid4().int % 2**48)
    log.warning("Compiling kernels, which takes about half a minute. Later starts reuse them.")


def _folder() -> Path:
    return Path(os.environ.get("STREAM_CP_CACHE_DIR") or platformdirs.user_cache_dir("stream-cp"))


def is_writable() -> bool:
    with contextlib.suppress(OSError):
        _folder().mkdir(parents=True, exist_ok=True)
    return os.access(_folder(), os.W_OK)


class KernelCache(caching.NullCache):
    """Stands in for the cache of a numba function. `recipe` is all else that shapes its code."""

    def __init__(self, function: Callable[..., Any], *recipe: Any) -> None:
        self._function, self._recipe = function, recipe
        self.path = self._path(_first_seen)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = pickle.loads(self.path.read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            begin_compiling()
            return None
        return compiler.CompileResult._rebuild(own_target(target_context), *stored)

    def save_overload(self, sig: Any, cres: Any) -> None:
        # If a global has changed in this process, the code may hold either of its values.
        if self.path != self._path(Fingerprints()):
            return
        if cres.library.has_dynamic_globals:  # addresses, which hold for this process alone
            return
        draft = self.path.with_name(uuid.uuid4().hex)
        with contextlib.suppress(OSError):
            draft.parent.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(serialize.dumps(cres._reduce()))
                draft.replace(self.path)
            finally:
                draft.unlink(missing_ok=True)

    def _path(self, fingerprints: Fingerprints) -> Path:
        name = f"{self._function.__module__}.{self._function.__name__.strip('<>')}"
        switches = [repr(getattr(config, each)) for each in _SWITCHES]
        machine = registry.cpu_target.target_context.codegen().magic_tuple()
        digest = fingerprints.of(self._function, self._recipe, machine, switches)
        return _folder() / f"{name}-{digest}.nbc"
