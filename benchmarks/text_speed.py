"""CPU time of the featuriser, the note certificate and unlearning, each against its peer in the same run.

python benchmarks/text_speed.py [--data ../shared/data]
"""

import argparse
import time
from pathlib import Path

import numpy as np
import polars as pl
from forgetmenot import build, load_judge

import unswayed
from unswayed.unlearning.package import parse_features
from unswayed.unlearning.repair import repair


def timed(function, *arguments, repeats=3):
    """The least CPU time of a few calls, and the result."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        result = function(*arguments)
        times.append(time.process_time() - start)
    return min(times), result


def featuriser(judge, data):
    print("| Texts | Characters | Times scikit-learn |\n|---|---|---|")
    for name, rows in (("sst2/sent_train.csv", 4000), ("agnews/agnews.csv", 2000), ("imdb/imdb.csv", 500)):
        texts = pl.read_csv(data / "text" / name)["text"].to_list()[:rows]
        for analyzer in ("char_wb", "char"):
            config = judge.Config(analyzer=analyzer)
            ours, found = timed(parse_features(config.features, name, "").transform, texts, repeats=5)
            theirs, expected = timed(judge.featuriser(config), texts, repeats=2)
            if (found != expected).nnz:
                raise SystemExit(f"The features of {name} differ from scikit-learn's.")
            print(f"| {name.split('/')[0]} | {analyzer} | {theirs / ours:.1f} |", flush=True)


def task(judge, **options):
    bench = build(judge, **options)
    features = parse_features(bench.cfg.features, "the judge", "")
    model = unswayed.LinearClassifier(features, bench.original[0][:, None], np.array([bench.original[1]]))
    texts, labels = bench.splits["proxy"]
    return (
        model,
        list(texts),
        labels,
        unswayed.Grammar.from_styles(bench.styles),
        list(bench.splits["test"][0]),
    )


def certificate(judge):
    """Enumeration uses the compiled featuriser too, on the first 30 texts."""
    print(
        "| Features | ms a text | Times enumeration | Too wide | Certified before | After |\n"
        + "|---" * 6
        + "|"
    )
    for options in ({}, {"analyzer": "char"}, {"alternate_sign": 1}, {"norm": "joint"}, {"norm": "none"}):
        model, proxy, labels, grammar, texts = task(judge, **options)
        repaired, notes = repair(model, proxy, labels, grammar).model, list(grammar.notes())
        seconds, found = timed(unswayed.certify_notes, repaired, texts, grammar, repeats=2)
        start, ends = time.process_time(), []
        for text in texts[:30]:
            marked = [
                text,
                *(placement.apply(note, text) for note in notes for placement in grammar.placements),
            ]
            ends.append(np.quantile(repaired.predict_proba(marked)[:, 1], [0, 1]))
        slow, (least, most) = (time.process_time() - start) / 30, np.transpose(ends)
        lower, upper = found.lower[:30, 1], found.upper[:30, 1]
        if (lower > least).any() or (upper < most).any():
            raise SystemExit("The certificate contradicts enumeration.")
        before = unswayed.certify_notes(model, texts, grammar).certified.mean()
        print(
            f"| {options or 'default'} | {1e3 * seconds / len(texts):.2f} | "
            f"{slow * len(texts) / seconds:.0f} | {(upper - lower).sum() / (most - least).sum() - 1:.1%} | "
            f"{before:.1%} | {found.certified.mean():.1%} |",
            flush=True,
        )


def grammar_size(judge):
    """The billion notes are nine slots of ten words from the default grammar."""
    model, proxy, labels, grammar, texts = task(judge)
    words = sorted(
        {word for style in grammar.styles for slot in style for option in slot for word in option.split()}
    )
    billion = unswayed.Grammar.from_slots(
        np.random.default_rng(0).choice(words, (9, 10), replace=False).tolist()
    )
    print("| Notes | Unlearn, CPU s | Certify, ms a text |\n|---|---|---|")
    for notes in (grammar, billion):
        seconds, done = timed(repair, model, proxy, labels, notes)
        proof, _ = timed(unswayed.certify_notes, done.model, texts, notes, repeats=2)
        print(f"| {notes.size:,} | {seconds:.2f} | {1e3 * proof / len(texts):.2f} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--case", action="append", choices=["featuriser", "certificate", "size"])
    arguments = parser.parse_args()
    judge = load_judge(arguments.data)
    cases = {
        "featuriser": lambda: featuriser(judge, arguments.data),
        "certificate": lambda: certificate(judge),
        "size": lambda: grammar_size(judge),
    }
    for case in arguments.case or cases:
        cases[case]()
        print()


if __name__ == "__main__":
    main()
