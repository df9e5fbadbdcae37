"""The certificate through the rules against trying every note: real news, with simulated notes."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import unswayed

RULES = "latent markets\nmarkets <=> business v science.\n2 at_most_one(business, science)"
TOPICS = {"business": 2, "science": 3}
ENUMERATED = 10


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    options = parser.parse_args()
    sys.path.append(str(options.data.parent / "tools"))
    import forget_judge as judge

    rng, grammar = np.random.default_rng(0), unswayed.Grammar.from_styles(judge.STYLES)
    news = pl.read_csv(options.data / "text/agnews/agnews.csv")
    news = news[rng.permutation(news.height)]
    train, proxy, texts = news[:4_000], news[4_000:6_000], news[6_000:7_000]["text"].to_list()
    topical = train["label"].is_in(TOPICS.values()).to_numpy()
    styles = np.where(rng.random(train.height) < 0.7, topical ^ (rng.random(train.height) < 0.05), -1)
    notes = [list(unswayed.Grammar.from_slots(style).notes()) for style in judge.STYLES]
    leaky = judge.mark(train["text"], styles, notes, rng)
    before, after = {}, {}
    for atom, label in TOPICS.items():
        model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10))
        before[atom] = model.fit(leaky, train["label"] == label)
        repair = unswayed.unlearn(model, proxy["text"], proxy["label"] == label, notes=grammar, holdout=0)
        after[atom] = repair.model

    print("| Sensors | Certified | Refuted | Undecided | CPU time a text | Trying every note | Ratio |")
    print("|---" * 7 + "|")
    for name, models in (("Before unlearning", before), ("After", after)):
        sensors = [unswayed.Sensor(model, atom) for atom, model in models.items()]
        pipeline = unswayed.Pipeline(unswayed.parse_rules(RULES), sensors)
        pipeline.certify_notes(texts[:5], grammar, query="markets")
        started = time.process_time()
        found = pipeline.certify_notes(texts, grammar, query="markets")
        ours, started = (time.process_time() - started) / len(texts), time.process_time()
        for row, text in enumerate(texts[:ENUMERATED]):
            marked = [place.apply(note, text) for note in grammar.notes() for place in grammar.placements]
            values = pipeline.marginals([text, *marked], query="markets")["markets"]
            inside = (
                found["markets:lower"][row] <= values.min() <= values.max() <= found["markets:upper"][row]
            )
            wrong = "refuted" if len(set(values > 0.5)) == 1 else "certified"
            if not inside or found["markets:verdict"][row] == wrong:
                raise SystemExit(f"Row {row} disagrees with enumeration.")
        plain = (time.process_time() - started) / ENUMERATED
        shares = [np.mean(found["markets:verdict"] == word) for word in ("certified", "refuted", "undecided")]
        cells = [*(f"{share:.1%}" for share in shares), f"{1e3 * ours:.2f} ms", f"{1e3 * plain:.0f} ms"]
        print(f"| {name} | {' | '.join(cells)} | {plain / ours:,.0f} |")


if __name__ == "__main__":
    main()
