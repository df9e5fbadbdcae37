from typing import Annotated

import typer

from unswayed.cli.console import JsonFlag, print_json


def demo(
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, help="Splits the digits and writes the messages.")
    ] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Take a short tour: reason, certify, unlearn and prove.

    It trains its own models, needs no network, and writes no results to disk.

    \b
    Example:
      unswayed demo
    """
    from unswayed.demo import CLOSING, chapters

    if as_json:
        print_json({chapter.name: chapter.figures for chapter in chapters(seed)})
        return
    print("unswayed makes a classifier's answer hold, and proves that it does.", flush=True)
    print("Every figure below is computed as you watch.\n", flush=True)
    for chapter in chapters(seed):
        print(f"{chapter}\n\n", flush=True)
    print(CLOSING)
