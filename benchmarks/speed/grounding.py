"""Reading large rule files: long sequences, sparse joins and trees."""

import tracemalloc

from harness import duration, figure, table, timed

import unswayed


def _chain(frames):
    facts = "\n".join(f"Next({frame}, {frame + 1})" for frame in range(1, frames))
    return "*Next(frame, frame)\nOn(frame)\n2 Next(t, s) ^ On(t) => On(s)", facts


def _steps(frames):
    return f"frame = {{1, ..., {frames}}}\nOn(frame)\n2 On(t) => On(t+1)", None


def _authors(papers):
    rules = "*Wrote(author, paper)\nGood(paper)\n1 Wrote(a, p) ^ Wrote(a, q) ^ Good(p) => Good(q)"
    return rules, "\n".join(f"Wrote(A{paper // 2}, P{paper})" for paper in range(papers))


def _tree(atoms):
    return "\n".join(f"4 x{child} => x{(child - 1) // 5}" for child in range(1, atoms)), None


def _cost(rules, evidence):
    """CPU seconds, and the peak of megabytes in a second run, since tracing slows it."""
    _, spent = timed(unswayed.parse_rules, rules, evidence=evidence)
    tracemalloc.start()
    unswayed.parse_rules(rules, evidence=evidence)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return spent, peak / 2**20


def grounding(data):
    unswayed.parse_rules("1 a")  # the parser is built once

    def row(work, unit, size, program):
        small, large = (_cost(*program(count)) for count in (size // 10, size))
        growth = (f"{after / before:.1f}" for before, after in zip(small, large, strict=True))
        return work, f"{size:,} {unit}", duration(large[0]), f"{figure(large[1])} MB", *growth

    rows = [
        row("A chain under a closed `Next(t, s)`", "frames", 20_000, _chain),
        row("A chain with `On(t+1)`", "frames", 20_000, _steps),
        row("A join of two closed atoms", "facts", 12_000, _authors),
        row("A tree", "atoms", 100_000, _tree),
    ]
    header = [
        "Rules",
        "Size",
        "Reading",
        "Memory",
        "Time, against a tenth the size",
        "Memory, against a tenth",
    ]
    return table(header, rows)
