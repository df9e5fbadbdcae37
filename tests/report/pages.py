"""Inputs for reports, and a reader for what they show."""

import base64
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import polars as pl

import unswayed

RULES = "exactly_one(dog, cat).\n3 dog => barks\n"
MARKUP = "<script>document.title='ran'</script><img src=x onerror=alert(1)>"
NAMES = ("<b>a</b> & co", r"$\frac{x$", "_猫 $y$")


def scores(rows, seed=0):
    rng = np.random.default_rng(seed)
    dog = rng.random(rows) < 0.5
    truth = {"dog": dog, "cat": ~dog, "barks": dog}
    noisy = {name: 1 / (1 + np.exp(rng.normal(1.5 - 3 * holds))) for name, holds in truth.items()}
    return pl.DataFrame({"id": range(rows), "label": np.where(dog, "dog", "cat"), **noisy})


def awkward_report():
    from unswayed import report

    builder = unswayed.parse_rules('2 "a" => b\n1 b ^ c => "a" // ' + MARKUP)
    variables = [type(old)(name) for old, name in zip(builder.variables, NAMES, strict=True)]
    reasoner = unswayed.Reasoner(unswayed.Model(tuple(variables), builder.rules))
    table = {name: [0.55, 0.9] for name in NAMES} | {"<i>": [MARKUP, "\x00\u202e" + "w" * 5_000]}
    return report.certify(reasoner, table, unswayed.Shift(0.2), title=MARKUP)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.marks, self.drawn, self.text, self._inside = [], [], [], "", None
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self._inside = tag
        if tag == "img":
            picture = ElementTree.fromstring(base64.b64decode(dict(attributes)["src"].partition(",")[2]))
            self.drawn += ["".join(text.itertext()) for text in picture.findall(".//{*}text")]

    def handle_endtag(self, tag):
        self._inside = None

    def handle_data(self, data):
        if self._inside == "mark":
            self.marks.append(data)
        if self._inside != "style":
            self.text += data
