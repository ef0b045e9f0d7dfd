"""The ways in which a function is compiled."""

import contextlib
import functools
import gc
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import numba

from stream_cp.native.cache import KernelCache
from stream_cp.native.checked import CHECKED
from stream_cp.native.compiler import EntryCompiler, KernelCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

# With no allocation there are no reference counts, which would cost more than the work itself.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "boundscheck": CHECKED, "no_cfunc_wrapper": True}
_HOOK_OPTIONS = {"forceinline": True, "no_cpython_wrapper": True}


def kernel(function: Function) -> Function:
    """Marks a function that only compiled code calls. It is inlined there, and cannot allocate."""
    inline = numba.njit(
        forceinline=True, no_cpython_wrapper=True, pipeline_class=KernelCompiler, **_OPTIONS
    )
    dispatcher = inline(function)
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: resolve(tuple(map(_widen, args)), kws)
    return cast(Function, dispatcher)


def _widen(argument: Any) -> Any:
    """Left alone, numba compiles a kernel again for each constant and each width of integer."""
    is_integer = isinstance(argument, numba.types.Integer) and argument != numba.uint64
    return numba.int64 if is_integer else numba.types.unliteral(argument)


def macro(function: Function) -> Function:
    """A kernel that returns an array or a tuple of records: numba must paste it into callers."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def summing_kernel(function: Function) -> Function:
    """A kernel whose sums may be taken in any order, so that its loops run in SIMD."""
    return cast(Function, numba.njit(fastmath={"reassoc"}, **_OPTIONS)(function))


@functools.cache
def compile_entry(
    function: Callable[..., Any], *arguments: Any, free_gil: bool = False
) -> Callable[..., Any]:
    """`function`, for Python to call. Arguments must have these numba types: none is checked."""
    return _compile(function, arguments, nogil=free_gil).entry_point


@functools.cache
def compile_hook(function: Callable[..., Any], argument: Any, result: Any = numba.void) -> int:
    """The address of `function`, for kernels to call with `call_hook` or `ask_hook`."""
    compiled = _compile(function, result(argument), **_HOOK_OPTIONS)
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def is_hook_cached(function: Callable[..., Any], argument: Any, result: Any) -> bool:
    return _dispatcher(function, result(argument), **_HOOK_OPTIONS)._cache.path.exists()


@functools.cache  # which also keeps the machine code, as that is freed with its owner
def _dispatcher(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    dispatcher = numba.njit(pipeline_class=EntryCompiler, **options, **_OPTIONS)(function)
    recipe = dispatcher.targetoptions, kernel, EntryCompiler, signature
    dispatcher._cache = KernelCache(function, *recipe)
    return dispatcher


def _compile(function: Callable[..., Any], signature: Any, **options: Any) -> Any:
    dispatcher = _dispatcher(function, signature, **options)
    with _collector_paused():
        dispatcher.compile(signature)
    (compiled,) = dispatcher.overloads.values()
    return compiled


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes millions of objects, which Python would search for cycles many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
