"""CPU time to read BIF files, beside pgmpy, and to read rules. Both libraries are imported and warm."""

import argparse
import logging
import time
import warnings
from pathlib import Path

import unswayed

NETWORKS = ("alarm", "hepar2", "pathfinder")


def seconds(work, *arguments, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work(*arguments)
        times.append(time.process_time() - start)
    return min(times)


def pgmpy(path):
    from pgmpy.readwrite import BIFReader

    return BIFReader(str(path)).get_model()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    data = parser.parse_args().data
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    for warm_up in (unswayed.read_model, pgmpy):
        warm_up(data / "networks/bif/cancer.bif")
    print("| Network | Reading, ms | pgmpy, ms | pgmpy / unswayed |\n|---|---|---|---|")
    for name in NETWORKS:
        path = data / f"networks/bif/{name}.bif"
        own, peer = seconds(unswayed.read_model, path), seconds(pgmpy, path, repeats=1)
        print(f"| {name} | {own * 1e3:.0f} | {peer * 1e3:.0f} | {peer / own:.0f} |")
    ontology = (data / "pipelines/rules_only/gene_ontology.mln").read_text()
    transitive = "p = {1, ..., 40}\nF(p, p)\n2 F(x, y) ^ F(y, z) => F(x, z)"
    print("\n| Rules | Ground rules | Reading, ms |\n|---|---|---|")
    for name, text in [("Gene Ontology", ontology), ("Transitivity over 40 constants", transitive)]:
        rules = len(unswayed.parse_rules(text).rules)
        print(f"| {name} | {rules:,} | {seconds(unswayed.parse_rules, text) * 1e3:.0f} |")


if __name__ == "__main__":
    main()
