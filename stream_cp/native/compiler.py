"""numba's compiler, cut down to what kernels need.

1. Left alone, numba optimizes each function together with all that it calls, and makes machine
   code for it. Here a kernel is only translated to LLVM's language.
2. An entry links the kernels that it reaches, and the whole is optimized once.
3. Machine code goes into a JIT engine of our own, where it lies beside its constants.
4. Kernels have no closures, `with` blocks or array expressions, so those passes are left out.
"""

import copy
import functools
import platform
import sys
from collections.abc import Iterable
from typing import Any

from llvmlite import binding as llvm
from numba.core import compiler, config, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.targetconfig import ConfigStack

from stream_cp.native.lowering import Lowering, StripPhis

_PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.RewriteDynamicRaises,
    untyped_passes.InlineInlinables,
    untyped_passes.ReconstructSSA,
    untyped_passes.DeadBranchPrune,
    typed_passes.NopythonTypeInference,
    StripPhis,
    typed_passes.InlineOverloads,
    Lowering,
    typed_passes.NoPythonBackend,
)


class _NearCodegen(JITCPUCodegen):
    """numba's code loads a 64-bit address before each constant, which costs kernels 4%."""

    def _init(self, module: Any) -> None:
        # This memory manager keeps an object's sections together, as 32-bit offsets need.
        before, config.USE_LLVMLITE_MEMORY_MANAGER = config.USE_LLVMLITE_MEMORY_MANAGER, True
        super()._init(module)
        config.USE_LLVMLITE_MEMORY_MANAGER = before

    def _customize_tm_options(self, options: dict[str, Any]) -> None:
        super()._customize_tm_options(options)
        options.update(reloc="pic", codemodel="small")


@functools.cache
def _codegen() -> Any:
    is_tested = sys.platform == "linux" and platform.machine() == "x86_64"
    return (_NearCodegen if is_tested else JITCPUCodegen)("stream_cp")


def own_target(context: Any) -> Any:
    """A numba target context, changed to use our JIT engine."""
    return context.subtarget(_internal_codegen=_codegen())


class _Library(JITCodeLibrary):
    """One function's LLVM code, not optimized, and the libraries of those that it calls."""

    def add_llvm_module(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout
        self._final_module.link_in(module)

    def link_callees(self, module: Any, linkage: Any) -> None:
        """Add all that this function reaches to `module`, each function once."""
        own, callees = _defined_in(module), list(dict.fromkeys(self._linking_libraries))
        for callee in callees:  # grows as it is read
            if isinstance(callee, _Library):
                module.link_in(callee._final_module, preserve=True)
                callees += (each for each in callee._linking_libraries if each not in callees)
            else:
                module.link_in(callee._get_module_for_linking(), preserve=True)
        _set_linkage(module, _defined_in(module) - own, linkage)


class _KernelLibrary(_Library):
    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(copy.copy(codegen), name)
        self._codegen.set_env = lambda *_: None  # which would write into the machine code

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self.finalize()
        return 0

    def _get_module_for_linking(self) -> Any:
        """For a caller that numba compiles in its usual way."""
        module = self._final_module.clone()
        self.link_callees(module, llvm.Linkage.linkonce_odr)
        _set_linkage(module, _defined_in(module), llvm.Linkage.linkonce_odr)
        return module


class _EntryLibrary(_Library):
    def finalize(self) -> None:
        # Private copies may be changed or dropped, and no other code can find them by name.
        self.link_callees(self._final_module, llvm.Linkage.private)
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
        self._finalize_final_module()


def _defined_in(module: Any) -> set[str]:
    return {each.name for each in module.functions if not each.is_declaration}


def _set_linkage(module: Any, functions: Iterable[str], linkage: Any) -> None:
    for name in functions:
        module.get_function(name).linkage = linkage


@functools.cache
def _remembering(context: Any) -> Any:
    """A typing context that works out each operation on numbers once. numba does so at each use."""
    remembered = functools.cache(lambda function, args: resolve(function, args, {}))
    resolve, own = context.resolve_function_type, copy.copy(context)

    def resolve_once(function: Any, args: Any, kws: Any) -> Any:
        if kws or not all(isinstance(each, types.Number | types.Boolean) for each in args):
            return resolve(function, args, kws)
        return remembered(function, tuple(args))

    own.resolve_function_type = resolve_once
    return own


class _Compiler(compiler.CompilerBase):
    library_class: type[_Library]

    def _compile_core(self) -> Any:
        # numba's own loop describes the arguments for each pass, which is slow for large records.
        state = self.state
        state.library = self.library_class(_codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        state.typingctx = _remembering(state.typingctx)
        state.targetctx = state.targetctx.subtarget(typing_context=state.typingctx)
        with ConfigStack().enter(state.flags.copy()):
            for pass_class in _PASSES:
                compiler_pass = pass_class()
                compiler_pass.analysis = {pass_class: None}
                compiler_pass.run_pass(state)
        return state.cr


class KernelCompiler(_Compiler):
    """For a function that only compiled code calls."""

    library_class = _KernelLibrary


class EntryCompiler(_Compiler):
    """For a function that is called by its address, or from Python."""

    library_class = _EntryLibrary
