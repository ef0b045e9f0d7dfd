"""The demo's chart of errors within their intervals, drawn with characters."""

import numpy as np
from numpy.typing import NDArray
from rich.text import Text

AXIS_WIDTH = 6
BAND = "on grey23"

# A braille character is two dots wide and four high. These are the dots' bits.
_BRAILLE = 0x2800
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])


def band_chart(
    outcomes: NDArray[np.void], places: NDArray[np.float64], reach: float, width: int, height: int
) -> list[Text]:
    """Each outcome's error as a dot, red if it was missed, over its interval.

    Args:
        outcomes: As in `Results.outcomes`.
        places: Where each stands, from 0 at the left edge to 1 at the right.
        reach: The error at the top, and at the bottom, as a share of the prediction.
        width: In characters, less the axis.
        height: In lines.
    """

    def dot_rows(field: str) -> NDArray[np.intp]:
        errors = outcomes[field] / outcomes["prediction"] - 1
        return np.clip((1 - errors / reach) * 2 * height, 0, 4 * height - 1).astype(int)

    rows, dot_columns = dot_rows("label"), (places * 2 * width).astype(int)
    columns = dot_columns // 2
    dots, missed, band = np.zeros((3, height, width), int)
    np.bitwise_or.at(dots, (rows // 4, columns), _DOTS[rows % 4, dot_columns % 2])
    np.add.at(missed, (rows // 4, columns), ~outcomes["covered"])
    tops, bottoms = dot_rows("upper") // 4, dot_rows("lower") // 4
    for column, top, bottom in zip(columns, tops, bottoms, strict=True):
        band[top : bottom + 1, column] = True

    lines = _axis({0: f"{reach:+.0%}", height - 1: f"{-reach:+.0%}"}, height)
    for (row, column), bits in np.ndenumerate(dots):
        style = f"{'bold red' if missed[row, column] else 'cyan'} {BAND * band[row, column]}"
        lines[row].append(chr(_BRAILLE + bits) if bits else " ", style)
    return lines


def _axis(ticks: dict[int, str], height: int) -> list[Text]:
    return [
        Text.assemble(
            (f"{ticks.get(row, ''):>{AXIS_WIDTH - 2}} {'┤' if row in ticks else '│'}", "dim")
        )
        for row in range(height)
    ]
