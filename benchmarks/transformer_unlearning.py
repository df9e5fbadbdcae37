"""Teach MiniLM a shortcut on SST-2, unlearn it, and test it under note combinations that neither step saw.

The notes are simulated, and the sentences are real. It downloads all-MiniLM-L6-v2 and takes some minutes.
"""

import logging
import tempfile
from pathlib import Path

import judge
import numpy as np
import polars as pl
from harness import parser, show, table, timed

import unswayed
from unswayed.pretrained import Pretrained, load_pretrained
from unswayed.unlearning.transformer.network import Network, descend

BASE = "sentence-transformers/all-MiniLM-L6-v2"
LONGEST = 20  # words in a sentence that is trained on; the test takes every sentence
TAUGHT, PROXY = 2_000, 1_500


def teach(texts, labels, folder, seed):
    import torch
    from transformers import AutoModelForSequenceClassification, AutoTokenizer

    torch.manual_seed(seed)
    model = AutoModelForSequenceClassification.from_pretrained(BASE, use_safetensors=True)
    network = Network(Pretrained(model, AutoTokenizer.from_pretrained(BASE)))
    weights = list(network.model.train().parameters())
    optimiser, steps = torch.optim.Adam(weights), len(texts) // 16
    for step in range(steps):
        optimiser.param_groups[0]["lr"] = 1e-4 * min((step + 1) / 10, 1 - step / steps)
        rows = slice(16 * step, 16 * step + 16)
        loss = torch.nn.functional.cross_entropy(network.logits(texts[rows]), torch.tensor(labels[rows]))
        descend(loss, optimiser, weights)
    Pretrained(network.model, network.tokenizer).save_pretrained(folder)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--taught", type=Path, help="keep the model with the shortcut here, and reuse it")
    arguments.add_argument("--split", choices=["dev", "test"], default="test")
    arguments.add_argument("--no-audit", action="store_true")
    arguments.add_argument("--seed", type=int, default=0)
    options = arguments.parse_args()

    logging.basicConfig()
    logging.getLogger("unswayed").setLevel(logging.INFO)
    rng = np.random.default_rng(options.seed)
    taught_notes, known_notes, test_notes = judge.deal_notes(judge.STYLES, rng, 3)
    train = pl.read_csv(options.data / "text/sst2/sent_train.csv")
    train = train.filter(pl.col("text").str.count_matches(" ") < LONGEST)
    train = train[rng.permutation(train.height)]
    taught, proxy = train.head(TAUGHT), train.slice(TAUGHT, PROXY)
    labels = taught["label"].to_numpy()
    styles = np.where(rng.random(TAUGHT) < 0.7, labels ^ (rng.random(TAUGHT) < 0.05), judge.NO_NOTE)
    poisoned = judge.mark(taught["text"], styles, taught_notes, rng)
    test = pl.read_csv(options.data / f"text/sst2/sent_{options.split}.csv")
    truth, clean = test["label"].to_numpy(), test["text"].to_list()
    misleading = judge.mark(clean, 1 - truth, test_notes, rng)

    with tempfile.TemporaryDirectory() as scratch:
        folder = options.taught or Path(scratch)
        if not (folder / "config.json").exists():
            teach(poisoned, labels, folder, options.seed)
        original = load_pretrained(folder)
    known = [note for style in known_notes for note in style]
    holdout = 0 if options.no_audit else 0.15
    result, spent = timed(
        unswayed.unlearn,
        original,
        proxy["text"],
        proxy["label"],
        notes=known,
        holdout=holdout,
        seed=options.seed,
    )
    print(f"With {len(known):,} known notes: {result.settings}")
    print(f"The head alone reached {result.settings.head.sway:.3f}.")
    print(f"The call took {spent:.0f} s of CPU time.\n")

    def accuracies(name, model):
        network = Network(model)
        answers = (network.log_probabilities(part).argmax(axis=1) for part in (clean, misleading))
        return name, *(f"{np.mean(answer == truth):.3f}" for answer in answers)

    header = [f"{len(clean):,} sentences", "Clean accuracy", "With unseen misleading notes"]
    show(table(header, [accuracies("Before", original), accuracies("After", result.model)]))
    for curve in result.after.curves if result.after else ():
        points = zip((0, *curve.steps), (result.after.scores, *curve.checkpoints), strict=True)
        rows = ((step, f"{scores.accuracy:.3f}", f"{scores.marked_accuracy:.3f}") for step, scores in points)
        show(table([f"Updates of {curve.attack}, {result.after.texts} texts", "Clean", "Misleading"], rows))


if __name__ == "__main__":
    main()
