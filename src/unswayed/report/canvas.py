"""What every plot shares: colours, axes, names that stay text, and the way into a page."""

import base64
import html
import io
import warnings
from collections.abc import Sequence
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text

from unswayed.wording import printable, shortened

# Blue against orange, which readers with any common colour blindness can tell apart.
BLUE = "#2563c9"
ORANGE = "#d9631e"
GREY = "#a3adba"
PALE = "#e6eaf0"
INK = "#1b2430"
MUTED = "#5b6676"
VERDICT_COLOURS = {"certified": BLUE, "refuted": ORANGE, "undecided": GREY, "abstained": GREY}
WIDTH = 8.6  # inches
PIXELS_AN_INCH = 96

_EXPORT: Any = {
    "svg.fonttype": "none",  # the browser has fonts for every script, and matplotlib has not
    "svg.hashsalt": "unswayed",
    "font.sans-serif": ["Helvetica", "Arial", "Liberation Sans", "DejaVu Sans"],
    "savefig.bbox": None,
}


class Plot(Figure):
    """A matplotlib figure that pyplot does not hold on to, and that shows itself in a notebook."""

    def svg(self) -> bytes:
        file = io.BytesIO()
        with matplotlib.rc_context(_EXPORT), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
            self.savefig(file, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
        return file.getvalue()

    def _repr_html_(self) -> str:
        """An image, and not inline SVG, so that nothing in it can touch the page."""
        source = "data:image/svg+xml;base64," + base64.b64encode(self.svg()).decode()
        width = round(self.get_figwidth() * PIXELS_AN_INCH)
        return f'<img alt="{html.escape(str(self.get_label()))}" width="{width}" src="{source}">'


def new_plot(description: str, height: float, width: float = WIDTH, *, fitted: bool = True) -> Plot:
    plot = Plot((width, height), facecolor="white")
    plot.set_layout_engine("constrained" if fitted else "none")
    plot.set_label(description)
    return plot


def quiet(axes: Axes, *, grid: str = "x") -> Axes:
    axes.spines[:].set_visible(False)
    axes.set_facecolor("none")
    axes.tick_params(length=0, labelsize=9, labelcolor=MUTED, pad=5)
    axes.grid(False)
    (axes.xaxis if grid == "x" else axes.yaxis).grid(True, color=PALE, linewidth=0.8)
    axes.set_axisbelow(True)
    return axes


def one_line(text: str, most: int) -> str:
    return shortened(" ".join(printable(text).split()), most)


def write(axes: Axes, x: float, y: float, text: str, **style: Any) -> Text:
    """Users' names go through here, so that neither mathtext nor TeX reads them."""
    usual: dict[str, Any] = {"fontsize": 9.5, "color": INK, "va": "center"}
    return axes.text(x, y, text, parse_math=False, usetex=False, **(usual | style))


def name_rows(axes: Axes, names: Sequence[str]) -> None:
    """One name for each of the positions 0, 1, ..., from the top."""
    axes.set(yticks=[], ylim=(len(names) - 0.5, -0.5))
    for y, name in enumerate(names):
        write(axes, -0.015, y, one_line(name, 38), ha="right", transform=axes.get_yaxis_transform())


def legend_above(axes: Axes, handles: Sequence[Any] | None = None) -> None:
    axes.legend(
        handles=handles,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=6,
        frameon=False,
        fontsize=9,
        labelcolor=INK,
        handlelength=1.4,
        columnspacing=1.4,
        borderpad=0.1,
        borderaxespad=0.6,
    )
