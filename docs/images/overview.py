"""Draw overview.png, beside this file. Every number in it is computed here, on the demo's simulated data."""

import io
from pathlib import Path

import numpy as np
from matplotlib.patches import FancyBboxPatch
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import unswayed
from unswayed.demo.corpus import messages, with_footers
from unswayed.logistic import logistic_regression
from unswayed.report.canvas import INK, MUTED, PALE, new_plot, write
from unswayed.report.excerpt import excerpt
from unswayed.report.graph import Drawing
from unswayed.report.plots import Span, draw_spans

RULES = "4 dog => animal\n4 cat => animal\nat_most_one(dog, cat)."
SCORES, SHIFT = {"dog": 0.9, "cat": 0.55, "animal": 0.45}, 0.1
WIDTH, HEIGHT, RIGHT = 12.4, 4.3, 6.25  # inches; RIGHT is where the second panel starts

figure = new_plot("Overview", HEIGHT, WIDTH, fitted=False)


def axes_at(x, y, width, height):
    return figure.add_axes((x / WIDTH, 1 - (y + height) / HEIGHT, width / WIDTH, height / HEIGHT))


page = axes_at(0, 0, WIDTH, HEIGHT)
page.set(xlim=(0, WIDTH), ylim=(HEIGHT, 0))
page.set_axis_off()


def box(x, y, width, height, **style):
    page.add_patch(FancyBboxPatch((x, y), width, height, "round,pad=0,rounding_size=0.1", **style))


def panel(x, title, lead, spans, caption):
    box(x + 0.05, 0.05, 6.05, HEIGHT - 0.1, facecolor="white", edgecolor=PALE, linewidth=1.5)
    write(page, x + 0.3, 0.42, title, fontsize=15, weight="bold")
    write(page, x + 0.3, 0.76, lead, fontsize=10.5, color=MUTED)
    draw_spans(axes_at(x + 0.95, 2.5, 3.75, 1.1), spans, 0.5)
    write(page, x + 0.3, 4.02, caption, fontsize=9.5, color=MUTED)


def reasoning():
    reasoner = unswayed.Reasoner(unswayed.parse_rules(RULES))
    row = reasoner.certify(SCORES, unswayed.Shift(SHIFT))
    ends = ("", ":lower", ":upper", ":verdict")
    spans = [Span(name, *(row[name + end] for end in ends), score) for name, score in SCORES.items()]
    lead = "Three models disagree. Rules settle it, exactly."
    panel(
        0,
        "Reason, and certify",
        lead,
        spans,
        f"Bars: every answer possible when each score moves by up to {SHIFT}.",
    )
    box(0.3, 1.05, 2.08, 0.9, facecolor="#f5f7fa", linewidth=0)
    write(page, 0.42, 1.5, RULES, family="monospace", fontsize=9.5, linespacing=1.6)
    drawing = Drawing(excerpt(reasoner.model), width=3.55)
    drawing.draw(axes_at(2.42, 1.5 - drawing.size[1] / 2, *drawing.size))


def unlearning():
    rng = np.random.default_rng(0)
    train, proxy, test = (messages(count, rng) for count in (1_500, 600, 300))
    leaky = with_footers(train.texts, train.angry & train.urgent, rng)
    model = make_pipeline(TfidfVectorizer(), logistic_regression(3)).fit(leaky, train.angry)
    notes = unswayed.find_shortcuts(model, leaky).grammar
    repaired = unswayed.unlearn(model, proxy.texts, proxy.angry, notes=notes, holdout=0).model
    before, after = (unswayed.certify_notes(one, test.texts, notes) for one in (model, repaired))
    mended = np.flatnonzero(before.flipped & after.certified & test.angry & (before.predicted == 1))
    fitting = [row for row in mended if 40 < len(test.texts[row]) < 60]
    row = max(fitting, key=lambda row: before.probabilities[row, 1] - before.lower[row, 1])
    spans = [
        Span(name, found.probabilities[row, 1], found.lower[row, 1], found.upper[row, 1], verdict)
        for name, found, verdict in (("before", before, "refuted"), ("after", after, "certified"))
    ]
    lead = "A footer sways a text classifier. Remove that, and prove it."
    caption = f"Bars: P(angry) under any of {notes.size} footers, for one simulated message."
    panel(RIGHT, "Unlearn a shortcut", lead, spans, caption)
    box(RIGHT + 0.3, 1.05, 5.55, 0.9, facecolor="#f5f7fa", linewidth=0)
    serif = {"family": "serif", "fontsize": 11, "color": INK}
    write(page, RIGHT + 0.48, 1.33, test.texts[row], **serif)
    highlight = {"facecolor": "#fcdcc5", "linewidth": 0, "pad": 3}
    write(page, RIGHT + 0.48, 1.66, before.worst_notes[row], bbox=highlight, **serif)


reasoning()
unlearning()
drawn = io.BytesIO()
figure.savefig(drawn, format="png", dpi=150)
picture = Image.open(drawn).convert("RGB").quantize(256, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
picture.save(Path(__file__).with_suffix(".png"), optimize=True)
