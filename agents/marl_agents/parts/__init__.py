"""What every rule, learner and solver is made from: settings, state and compiled methods."""

from marl_agents.parts.arrays import Bools, Floats, Ints, new_array
from marl_agents.parts.compiler import compiled, disjoint, inlined
from marl_agents.parts.kernel import Kernel
from marl_agents.parts.part import Part, State
from marl_agents.parts.settings import Interval, Positive, Probability, Rate

__all__ = [
    "Bools",
    "Floats",
    "Interval",
    "Ints",
    "Kernel",
    "Part",
    "Positive",
    "Probability",
    "Rate",
    "State",
    "compiled",
    "disjoint",
    "inlined",
    "new_array",
]
