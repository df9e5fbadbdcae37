"""Two text classifiers learn a shortcut. It is found and unlearned, and the repair is proved."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

import unswayed
from unswayed.demo.corpus import messages, with_footers
from unswayed.demo.page import Chapter, listing, prose, table
from unswayed.logistic import logistic_regression

_RULES = """\
latent escalate            // no sensor scores it
escalate <=> angry ^ urgent."""
_TRAINED = 1_500
_PROXY = 600
_TESTED = 300
_VERDICTS = ("certified", "refuted", "undecided")


def unlearn_and_prove(seed: int) -> Iterator[Chapter]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    rng = np.random.default_rng(seed)
    train, proxy, test = (messages(count, rng) for count in (_TRAINED, _PROXY, _TESTED))
    leaky = with_footers(train.texts, train.angry & train.urgent, rng)
    models = {
        atom: make_pipeline(TfidfVectorizer(), logistic_regression(3)).fit(leaky, getattr(train, atom))
        for atom in ("angry", "urgent")
    }
    found = unswayed.find_shortcuts(models["angry"], leaky, seed=seed)
    notes = found.grammar
    results = {
        atom: unswayed.unlearn(
            model,
            proxy.texts,
            getattr(proxy, atom),
            notes=notes,
            validation=(test.texts, getattr(test, atom)),
            attacks=(),
            seed=seed,
        )
        for atom, model in models.items()
    }
    yield _unlearning(found, notes, results["angry"])
    yield _proof(models, {atom: result.model for atom, result in results.items()}, test.texts, notes)


def _unlearning(found: Any, notes: "unswayed.Grammar", result: Any) -> Chapter:
    before = result.before.scores
    after = result.after.scores
    blocks = [
        prose(
            f"We generated {_TRAINED:,} help-desk messages, and trained one classifier to spot angry ones "
            "and another urgent ones. Most messages carry a footer that says where they came in, and "
            "that happens to go with the labels. Given only a model and its texts, the finder reports:"
        ),
        listing(
            *(
                f"{shortcut.note!r} and {len(shortcut.notes) - 1} like it:\n"
                f"  in {shortcut.share:.0%} of messages, and moves P(angry) by {shortcut.shift:.2f}"
                for shortcut in found.swaying
            )
        ),
        prose(
            f"From these it drafts a grammar of {notes.size} notes. Unlearning removes what they do, with "
            f"{_PROXY} fresh messages and no training data. On {_TESTED} more, the model for anger has:"
        ),
        table(
            ("", "before", "after"),
            ("accuracy with no note", f"{before.accuracy:.1%}", f"{after.accuracy:.1%}"),
            (
                "accuracy with a misleading note",
                f"{before.marked_accuracy:.1%}",
                f"{after.marked_accuracy:.1%}",
            ),
        ),
        listing(
            ">>> notes = unswayed.find_shortcuts(model, texts).grammar",
            ">>> repaired = unswayed.unlearn(model, clean_texts, labels, notes=notes).model",
        ),
    ]
    figures = {
        "found": [shortcut.note for shortcut in found],
        "notes": notes.size,
        "before": before,
        "after": after,
    }
    return Chapter("unlearning", "3. Find a shortcut, and unlearn it", blocks, figures)


def _proof(
    original: dict[str, Any], repaired: dict[str, Any], texts: list[str], notes: "unswayed.Grammar"
) -> Chapter:
    reasoner = unswayed.Reasoner(unswayed.parse_rules(_RULES))
    pipelines = [
        unswayed.Pipeline(reasoner, [unswayed.Sensor(model, atom) for atom, model in models.items()])
        for models in (original, repaired)
    ]
    tables = [pipeline.certify_notes(texts, notes, query="escalate") for pipeline in pipelines]
    counts = [Counter(found["escalate:verdict"]) for found in tables]
    blocks = [
        prose("Sampled notes are only evidence. Now the two classifiers are sensors under one rule,"),
        listing(_RULES),
        prose(
            f"and the threat is any of the {notes.size} notes, before or after the text. For {len(texts)} "
            "messages, can a note change whether it is escalated?"
        ),
        table(
            ("", "certified: none can", "refuted: one does", "undecided"),
            *(
                (name, *(f"{count[verdict] / len(texts):.1%}" for verdict in _VERDICTS))
                for name, count in zip(("before unlearning", "after"), counts, strict=True)
            ),
        ),
    ]
    mended = (tables[0]["escalate:verdict"] == "refuted") & (tables[1]["escalate:verdict"] == "certified")
    if mended.any():
        row = min(
            np.flatnonzero(mended), key=lambda row: (len(texts[row]) // 40, -tables[0]["escalate"][row])
        )
        pair = [texts[row], tables[0]["escalate:flipped_by"][row]]
        chances = np.transpose([pipeline.marginals(pair)["escalate"] for pipeline in pipelines])
        blocks += [
            prose("Each refutation comes with its note. Here is one:"),
            listing(
                *(
                    f"{text!r}\n  P(escalate) was {old:.2f}, and is now {new:.2f}"
                    for text, (old, new) in zip(pair, chances, strict=True)
                )
            ),
        ]
    blocks.append(listing(">>> pipeline.certify_notes(texts, notes, query='escalate')"))
    before, after = ({verdict: count[verdict] for verdict in _VERDICTS} for count in counts)
    return Chapter(
        "proof", "4. Prove that no note changes the decision", blocks, {"before": before, "after": after}
    )
