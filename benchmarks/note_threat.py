"""The certificate through the rules against trying every note: real news, with simulated notes."""

import judge
import numpy as np
import polars as pl
from harness import parser, show, table
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from speed.workloads import with_every_note

import unswayed

RULES = "latent markets\nmarkets <=> business v science.\n2 at_most_one(business, science)"
TOPICS = {"business": 2, "science": 3}
ENUMERATED = 10


def main():
    data = parser(__doc__).parse_args().data
    rng, grammar = np.random.default_rng(0), unswayed.Grammar.from_styles(judge.STYLES)
    news = pl.read_csv(data / "text/agnews/agnews.csv")
    news = news[rng.permutation(news.height)]
    train, proxy, texts = news[:4_000], news[4_000:6_000], news[6_000:7_000]["text"].to_list()
    topical = train["label"].is_in(TOPICS.values()).to_numpy()
    (notes,) = judge.deal_notes(judge.STYLES, rng)
    leaky = judge.poison(train["text"], topical, notes, rng)
    before, after = {}, {}
    for atom, label in TOPICS.items():
        model = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10))
        before[atom] = model.fit(leaky, train["label"] == label)
        truth = proxy["label"] == label
        repair = unswayed.unlearn(model, proxy["text"], truth, notes=grammar, remedy="weights", holdout=0)
        after[atom] = repair.model

    lines = []
    for name, models in (("Before unlearning", before), ("With the weights alone repaired", after)):
        sensors = [unswayed.Sensor(model, atom) for atom, model in models.items()]
        pipeline = unswayed.Pipeline(unswayed.parse_rules(RULES), sensors)
        found = pipeline.certify_notes(texts, grammar, query="markets")
        for row, text in enumerate(texts[:ENUMERATED]):
            values = pipeline.marginals(with_every_note(text, grammar), query="markets")["markets"]
            inside = (
                found["markets:lower"][row] <= values.min() <= values.max() <= found["markets:upper"][row]
            )
            wrong = "refuted" if len(set(values > 0.5)) == 1 else "certified"
            if not inside or found["markets:verdict"][row] == wrong:
                raise SystemExit(f"Row {row} disagrees with enumeration.")
        shares = [np.mean(found["markets:verdict"] == word) for word in ("certified", "refuted", "undecided")]
        lines.append([name, *(f"{share:.1%}" for share in shares)])
    show(table(["Sensors", "Certified", "Refuted", "Undecided"], lines))


if __name__ == "__main__":
    main()
