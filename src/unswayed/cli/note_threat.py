"""The options that make a grammar of notes the threat in `unswayed certify`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from unswayed.cli import texts
from unswayed.errors import OptionError

if TYPE_CHECKING:
    from unswayed.threats.notes import Notes

NotesPath = Annotated[
    Path | None,
    typer.Option(
        "--notes", metavar="SPEC", help="Threat: any one of these notes is attached. SCORES holds texts."
    ),
]
Sensors = Annotated[
    list[str] | None,
    typer.Option(
        "--sensor",
        metavar="[ATOMS=]FILE",
        help="With --notes: a text classifier, and the atom of its second class, or one for each "
        "class with commas between. [default: its classes' names] Repeatable.",
    ),
]

_COMMA = re.compile(r",(?![^()]*\))")  # but not the one in Friends(Anna,Bob)


def _parse(sensor: str) -> tuple[str | list[str | None] | None, Path]:
    if "=" not in sensor or Path(sensor).exists():
        return None, Path(sensor)
    # Both an atom and a folder may have = in its name.
    cuts = [match.start() for match in re.finditer("=", sensor)]
    cut = next((cut for cut in cuts if Path(sensor[cut + 1 :]).expanduser().exists()), cuts[-1])
    names = [name.strip() or None for name in _COMMA.split(sensor[:cut])]
    return names[0] if len(names) == 1 else names, Path(sensor[cut + 1 :]).expanduser()


def classifier_paths(notes: Path | None, sensors: list[str] | None, *, other_threat: bool) -> list[Path]:
    if bool(notes) != bool(sensors):
        raise OptionError("--notes and --sensor go together. Give each of them.")
    if notes and other_threat:
        raise OptionError("Give one threat: either --notes, or the other.")
    return [_parse(sensor)[1] for sensor in sensors or ()]


def notes_threat(notes: Path, sensors: list[str], *, text: str | None, trust: bool) -> "Notes":
    """Load the classifiers and the notes."""
    from unswayed.pretrained import is_pretrained
    from unswayed.sensors import Sensor
    from unswayed.threats.notes import Notes
    from unswayed.unlearning.storage import load_classifier

    loaded = []
    for atoms, path in map(_parse, sensors):
        is_folder = path.exists() and is_pretrained(path)
        loaded.append(Sensor(path if is_folder else load_classifier(path, trust=trust), atoms))
    return Notes(texts.load_notes(notes), loaded, text=text)
