"""The torch layer's forward and backward passes beside KLay's, in rows a second on one core.

KLay computes marginals as one forward and one backward pass of log Z, and that is all that it is timed for.
The layer is timed for the marginals and then the gradient of a loss on them, which is a derivative more.
"""

import argparse
import importlib.util
from pathlib import Path

import numpy as np
import torch

import unswayed
from unswayed.nn import ReasoningLayer, ReasoningLoss

BATCHES = (32, 128, 1024, 8192)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    spec = importlib.util.spec_from_file_location(
        "peer", parser.parse_args().data.parent / "tools/klay_baseline.py"
    )
    peer = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(peer)
    torch.set_num_threads(1)
    print(f"| Model | Batch | KLay | Layer | Ratio | Layer on logits | Ratio | Loss | Ratio |\n{'|---' * 9}|")
    for name in ("tax25", "guard36"):
        atoms, rules = peer.benchmark_rules(name)
        reasoner = unswayed.Reasoner(unswayed.parse_rules(peer.as_mln(rules)), threads=1)
        names = [f"x{atom}" for atom in range(atoms)]
        layer = ReasoningLayer(reasoner, inputs=names, query=names)
        modules = layer, ReasoningLayer(reasoner, logits=True), ReasoningLoss(reasoner, reduction="none")
        klay, _ = peer.klay_marginals([2] * atoms, peer.as_factors(rules))
        for batch in BATCHES:
            scores = np.random.default_rng(batch).uniform(0.01, 0.99, (batch, atoms))
            likelihoods = np.stack([1 - scores, scores], axis=2).reshape(batch, -1)
            tensor = torch.tensor(scores, requires_grad=True)
            np.testing.assert_allclose(layer(tensor).detach(), klay(likelihoods)[:, 1::2], rtol=1e-9)
            theirs = peer.rows_per_second(lambda k=klay, rows=likelihoods: k(rows), batch, 0.3)
            cells = [name, batch, f"{theirs:,.0f}"]
            for module in modules:
                weights = torch.rand_like(module(tensor))
                ours = peer.rows_per_second(
                    lambda m=module, x=tensor, w=weights: torch.autograd.grad(m(x), x, w), batch, 0.3
                )
                cells += [f"{ours:,.0f}", f"{ours / theirs:.1f}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
