"""A NumPy generator as the compiled loop takes it."""

import ctypes
from typing import Any, NamedTuple, Self

import numpy as np

from marl_agents.parts import inlined
from marl_agents.parts.instructions import call_for_float

# NumPy's manual reaches its C functions this way, under "Extending".
_LIBRARY = ctypes.CDLL(np.random._generator.__file__)


def _address(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


_UNIFORM = _address(_LIBRARY.random_standard_uniform)
_NORMAL = _address(_LIBRARY.random_standard_normal)


class Borrowed(NamedTuple):
    """Draws with NumPy's own machine code. numba's version takes over half a second to compile.

    These are addresses, so the bit generator must outlive it.
    """

    bit_generator: int
    uniform_function: int
    normal_function: int

    @classmethod
    def of(cls, bits: np.random.BitGenerator) -> Self:
        """Draw from this bit generator, as a `np.random.Generator` on it would."""
        return cls(_address(bits.ctypes.bit_generator), _UNIFORM, _NORMAL)

    @inlined
    def random(self) -> float:
        """Draw from [0, 1)."""
        return call_for_float(self.uniform_function, self.bit_generator)

    @inlined
    def standard_normal(self) -> float:
        """Draw from the standard normal distribution."""
        return call_for_float(self.normal_function, self.bit_generator)
