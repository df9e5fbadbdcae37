"""The rule graph. Lengths are in inches, so that a name's box fits it at any size of graph."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle, FancyBboxPatch, PathPatch, Polygon
from matplotlib.path import Path

from unswayed.arrays import Floats
from unswayed.binding.options import Names, as_names
from unswayed.binding.vocabulary import ModelNames
from unswayed.model import Model, Role
from unswayed.reasoner import Reasoner
from unswayed.report.canvas import BLUE, GREY, INK, MUTED, ORANGE, WIDTH, Plot, new_plot, one_line, write
from unswayed.report.excerpt import Excerpt, excerpt
from unswayed.report.layout import in_layers

_BOX_HEIGHT = 0.27
_MARGIN = 0.1
_ARROW = 0.075


@dataclass(frozen=True)
class _Node:
    text: str
    fill: str
    edge: str
    is_rule: bool = False
    is_latent: bool = False

    @property
    def width(self) -> float:
        wide = sum(unicodedata.east_asian_width(c) in "WF" or c in "MWmw" for c in self.text)
        letters = len(self.text) + 0.8 * wide + 0.2 * sum(map(str.isupper, self.text))
        return 0.2 + letters * (0.062 if self.is_rule else 0.076)


@dataclass(frozen=True)
class _Edge:
    tail: int
    head: int
    weight: float | None
    pointed: bool
    labelled: bool
    excludes: bool = False


def _parts(part: Excerpt) -> tuple[list[_Node], list[_Edge]]:
    nodes = []
    edges = []
    for index in part.variables:
        variable = part.model.variables[index]
        marked = index in part.marked
        latent = variable.role is Role.LATENT
        fill = "white" if latent else "#fdeee3" if marked else "#e8f0fd"
        nodes.append(_Node(one_line(variable.name, 24), fill, ORANGE if marked else BLUE, is_latent=latent))

    def shown(variables: Iterable[int]) -> list[int]:
        return [part.variables.index(variable) for variable in variables if variable in part.variables]

    for link in part.links():
        inputs = shown(link.inputs)
        outputs = shown(link.outputs)
        if not link.words:
            edges += [
                _Edge(tail, head, link.weight, True, True, link.excludes)
                for tail in inputs
                for head in outputs
            ]
            continue
        edges += [_Edge(tail, len(nodes), link.weight, False, False) for tail in inputs]
        edges += [_Edge(len(nodes), head, link.weight, bool(link.inputs), False) for head in outputs]
        weight = "" if link.weight is None else f" · {link.weight:.3g}"
        nodes.append(_Node(link.words + weight, "#f1f3f6", GREY, is_rule=True))
    return nodes, edges


class Drawing:
    """Layers run from left to right, or downward if only that fits the page."""

    def __init__(self, part: Excerpt, width: float = WIDTH) -> None:
        self._width = width
        self._nodes, self._edges = _parts(part)
        self._layers = in_layers(len(self._nodes), [(edge.tail, edge.head) for edge in self._edges])
        self._arrange(0)
        if (across := self.size[0]) > width + _MARGIN:
            self._arrange(1)
            if self.size[0] > 0.8 * across:
                self._arrange(0)

    def _arrange(self, flow: int) -> None:
        layers = self._layers.layers
        self._flow = flow
        self._sizes = sizes = np.zeros((len(self._layers.neighbours), 2))
        sizes[: len(self._nodes)] = [(node.width, _BOX_HEIGHT) for node in self._nodes]
        self._centres = np.zeros_like(sizes)
        self._depths = np.zeros(len(sizes))
        self._centres[:, 1 - flow] = self._layers.spread((sizes[:, 1 - flow] + 0.11).tolist())
        depths = [sizes[layer, flow].max() for layer in layers]
        roomy = (self._width - 2 * _MARGIN - sum(depths)) / max(len(layers) - 1, 1)
        gap = 0.45 if flow else min(max(roomy, 0.5), 1.3)
        start = 0.0
        for layer, depth in zip(layers, depths, strict=True):
            self._centres[layer, flow] = start + depth / 2
            self._depths[layer] = depth
            start += depth + gap
        self._centres += _MARGIN
        self.size: Floats = (self._centres + sizes / 2).max(axis=0) + _MARGIN

    def _draw_edge(self, axes: Axes, edge: _Edge, route: list[int]) -> None:
        """Straight through each layer and curved between them, so that it passes no other node."""
        centres = self._centres
        flow = self._flow
        way = np.eye(2)[flow] * np.sign(centres[edge.head, flow] - centres[edge.tail, flow])
        aside = abs(way[::-1]) * _ARROW * edge.excludes  # so that a ring hides no arrow into the same node
        tip = centres[edge.head] - way * self._sizes[edge.head, flow] / 2 + aside
        points = [centres[edge.tail]]
        codes = [Path.MOVETO]
        for a, b in pairwise(route):
            start = centres[a] + way * self._depths[a] / 2
            end = centres[b] - way * (self._depths[b] / 2 + _ARROW) + aside * (b == edge.head)
            bend = way * abs(end - start)[flow] / 2
            points += [start, start + bend, end - bend, end]
            codes += [Path.LINETO, *[Path.CURVE4] * 3]
        colour = (GREY if edge.excludes else MUTED) if edge.weight is None else BLUE
        colour = ORANGE if (edge.weight or 0) < 0 else colour
        line = Path([*points, tip - way * _ARROW * edge.pointed], [*codes, Path.LINETO])
        style = "-" if edge.weight is None else (0, (3.5, 1.8))
        axes.add_patch(PathPatch(line, fill=False, edgecolor=colour, linewidth=1, linestyle=style))
        if edge.pointed:
            base = tip - way * _ARROW
            side = way[::-1] * _ARROW * 0.45
            if edge.excludes:
                axes.add_patch(Circle(tuple((tip + base) / 2), _ARROW / 2, fc="white", ec=colour, zorder=1.5))
            else:
                axes.add_patch(Polygon([tip, base + side, base - side], color=colour, linewidth=0))
        if edge.labelled and edge.weight is not None:
            # Nearer the end with fewer edges, where they have not yet run together.
            crowded_tail = len(self._layers.neighbours[edge.tail]) > len(self._layers.neighbours[edge.head])
            t = 0.8 if crowded_tail else 0.2
            x, y = np.array([(1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3]) @ points[1:5]
            box = {"facecolor": "white", "linewidth": 0, "pad": 1}
            write(axes, x, y, f"{edge.weight:.3g}", ha="center", fontsize=7.5, color=colour, bbox=box)

    def draw(self, axes: Axes) -> None:
        axes.set(xlim=(0, self.size[0]), ylim=(self.size[1], 0))
        axes.set_axis_off()
        for edge, route in zip(self._edges, self._layers.routes, strict=True):
            self._draw_edge(axes, edge, route)
        for node, (x, y) in zip(self._nodes, self._centres, strict=False):
            box = FancyBboxPatch(
                (x - node.width / 2, y - _BOX_HEIGHT / 2),
                node.width,
                _BOX_HEIGHT,
                f"round,pad=0,rounding_size={0.03 if node.is_rule else _BOX_HEIGHT / 2.2}",
                zorder=2,
                facecolor=node.fill,
                edgecolor=node.edge,
                linewidth=1,
                linestyle="--" if node.is_latent else "-",
            )
            axes.add_patch(box)
            size, colour = (8, MUTED) if node.is_rule else (9.5, INK)
            write(axes, x, y + 0.005, node.text, ha="center", fontsize=size, color=colour)


def plot_of(part: Excerpt) -> Plot:
    drawing = Drawing(part)
    plot = new_plot("The rule graph", drawing.size[1], drawing.size[0], fitted=False)
    drawing.draw(plot.add_axes((0, 0, 1, 1)))
    return plot


def rule_graph(model: Model | Reasoner, *, around: Names = None) -> Plot:
    """Draw the atoms and the rules between them. Of a model with over 30 variables, it shows 20.

    Args:
        model: The model, compiled or not.
        around: The names to stay near. By default, the variable with the most rules.

    Returns:
        A matplotlib figure.

    Raises:
        OptionError: A name is unknown.
    """
    vocabulary = model.vocabulary if isinstance(model, Reasoner) else ModelNames(model)
    columns = [column for name in as_names(around) for column in vocabulary.columns_of(name)]
    marked = [vocabulary.variable_of[column] for column in columns]
    return plot_of(excerpt(vocabulary.model, marked))
