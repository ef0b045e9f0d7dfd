"""numba's translation of a typed function to LLVM's language, with less work for each statement.

Kernels count no references. So no variable is ever deleted, and one that is assigned once needs no
place on the stack: its value stands for it.
"""

import collections
import operator
from typing import Any

from numba.core import analysis, errors, ir, lowering, typed_passes


class _Lower(lowering.Lower):
    def init(self) -> None:
        blocks = self.func_ir.blocks
        assigned = collections.Counter(
            each.target.name for block in blocks.values() for each in block.find_insts(ir.Assign)
        )
        self._on_stack = {name for name, count in assigned.items() if count > 1}
        self._on_stack |= analysis.must_use_alloca(blocks)
        self._values: dict[str, Any] = {}
        self._singly_assigned_vars = self._blk_local_varmap = ()

    def lower_function_body(self) -> Any:
        """Takes the blocks in an order in which each assignment comes before its uses."""
        self.blkmap = {label: self.function.append_basic_block() for label in self.blocks}
        self.pre_lower()
        entry = self.builder.basic_block
        for label in analysis.compute_cfg_from_blocks(self.func_ir.blocks).topo_order():
            self.builder.position_at_end(self.blkmap[label])
            for statement in self.blocks[label].body:
                self.loc = statement.loc
                try:
                    self.lower_inst(statement)
                except NotImplementedError as error:
                    raise errors.LoweringError(str(error), self.loc) from error
        self.post_lower()
        return entry

    def loadvar(self, name: str) -> Any:
        return self._values[name] if name in self._values else super().loadvar(name)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if name in self._on_stack:
            self.builder.store(value, self.getvar(name))
        else:
            self._values[name] = value

    def alloca(self, name: str, type: Any) -> Any:
        with self.builder.goto_entry_block():
            return self.builder.alloca(self.context.get_value_type(type))

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        """numba first looks three times for a version with constants, which only powers have."""
        if op is operator.pow:
            return super().lower_binop(resty, expr, op)
        context, signature = self.context, self.fndesc.calltypes[expr]
        operands = [
            context.cast(self.builder, self.loadvar(each.name), self.typeof(each.name), wanted)
            for each, wanted in zip((expr.lhs, expr.rhs), signature.args, strict=True)
        ]
        function = context.typing_context.resolve_value_type(op)
        exact = context.typing_context.resolve_function_type(function, signature.args, {})
        result = context.get_function(function, exact)(self.builder, operands)
        return context.cast(self.builder, result, signature.return_type, resty)


class StripPhis(typed_passes.PreLowerStripPhis):
    """Leaves out working out the variables' lifetimes again."""

    def run_pass(self, state: Any) -> None:
        self._strip_phi_nodes(state.func_ir)


class Lowering(typed_passes.NativeLowering):
    lowering_class = _Lower
