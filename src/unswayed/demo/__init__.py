"""A tour of the product that needs no network and no files. Each chapter uses the public API only."""

from collections.abc import Iterator

from unswayed.demo.animals import reason
from unswayed.demo.digits import certify_digits
from unswayed.demo.messages import unlearn_and_prove
from unswayed.demo.page import Chapter

CLOSING = """\
Now with your own files:
  unswayed infer RULES.mln SCORES.csv -o marginals.csv
  unswayed certify RULES.mln SCORES.csv --shift 0.1 -o bounds.csv
  unswayed find-shortcuts MODEL.skops --data TEXTS.csv -o notes.json
  unswayed unlearn MODEL.skops --data TEXTS.csv --notes notes.json -o repaired
  unswayed certify RULES.mln TEXTS.csv --notes notes.json --sensor ATOM=repaired/model.skops -o bounds.csv"""


def chapters(seed: int = 0) -> Iterator[Chapter]:
    """Each is computed when it is asked for."""
    yield reason()
    yield certify_digits(seed)
    yield from unlearn_and_prove(seed)
