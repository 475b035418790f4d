"""What the optimiser and the processor offer, and Python has no word for."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable


def rarely(condition: bool) -> bool:
    """Return the condition. Compiled code keeps its registers for the case that it is false."""
    return condition


def lowest_bit(bits: int) -> int:
    """Return the place of the lowest set bit of a positive integer."""
    return (bits & -bits).bit_length() - 1


type_callable(rarely)(lambda context: lambda condition: types.boolean)
type_callable(lowest_bit)(lambda context: lambda bits: types.int64)


@lower_builtin(rarely, types.Boolean)  # type: ignore[untyped-decorator]
def _expect_false(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    flag = ir.IntType(1)
    expect = builder.module.declare_intrinsic(
        "llvm.expect", [flag], ir.FunctionType(flag, [flag] * 2)
    )
    return builder.call(expect, [args[0], flag(0)])


@lower_builtin(lowest_bit, types.int64)  # type: ignore[untyped-decorator]
def _count_zeros(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], ir.IntType(1)(0))
