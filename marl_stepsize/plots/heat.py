"""Tables as heat maps."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from marl_stepsize.formatting import short_number
from marl_stepsize.palette import INK, PAPER
from marl_stepsize.plots.style import axes_or_new, plain

_MOST_CELLS_WRITTEN = 400


def heat_map(
    table: pd.DataFrame,
    ax: Axes | None = None,
    *,
    label: str = "",
    number_format: str | None = None,
    marked: Any = None,
    **style: Any,
) -> Axes:
    """Colour a table's cells, and write the numbers in.

    Args:
        label: What the colours stand for. Without it there is no colour bar.
        number_format: Such as ".0f". By default a number has three digits.
        marked: A mask of the cells to write in bold, with a star.
        style: Passed to `imshow`, such as `cmap` and `norm`.
    """
    rows, columns = table.shape
    ax = axes_or_new(ax, (min(4 + 0.7 * columns, 14), min(2 + 0.4 * rows, 12)))
    values = table.to_numpy(dtype=float)
    style.setdefault("cmap", "cividis")
    image = ax.imshow(values, aspect="auto", **style)
    across, down = ([_name(key) for key in index] for index in (table.columns, table.index))
    slant: dict[str, Any] = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(range(columns), across, **(slant if max(map(len, across)) > 6 else {}))
    ax.set_yticks(range(rows), down)
    ax.set_xlabel(_name(tuple(filter(None, table.columns.names))))
    ax.set_ylabel(_name(tuple(filter(None, table.index.names))))
    ax.tick_params(length=0, labelsize="small")
    ax.spines[:].set_visible(False)
    if label:
        ax.figure.colorbar(image, ax=ax, label=plain(label))
    write_cells(ax, image, values, number_format, marked)
    return ax


def write_cells(
    ax: Axes, image: Any, values: Any, number_format: str | None = None, marked: Any = None
) -> None:
    """Write each value on its cell, in whichever of dark and light stands out."""
    if values.size > _MOST_CELLS_WRITTEN:
        return
    is_light = image.to_rgba(values)[..., :3] @ [0.3, 0.59, 0.11] > 0.5
    for row, column in np.argwhere(np.isfinite(values)):
        is_marked = marked is not None and np.asarray(marked)[row, column]
        value = values[row, column]
        text = format(value, number_format) if number_format else short_number(value)
        text += "*" if is_marked else ""
        colour, weight = INK if is_light[row, column] else PAPER, "bold" if is_marked else "normal"
        ax.text(column, row, text, ha="center", va="center", size=8, color=colour, weight=weight)


def _name(key: Any) -> str:
    text = ", ".join(map(str, key)) if isinstance(key, tuple) else str(key)
    return plain(textwrap.fill(text, 44))
