"""What the site adds to this folder: the pages at the root, the scripts linked to, and the reference."""

import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

import unswayed

ROOT = Path(__file__).parents[1]
ROOT_PAGES = {"README.md": "index.md", "CONTRIBUTING.md": "CONTRIBUTING.md", "CHANGELOG.md": "CHANGELOG.md"}
# Each page of the reference, with its title and the packages whose public names it holds.
REFERENCE = {
    "models": ("Models", ["model"]),
    "reasoning": ("Reasoning and threats", ["reasoner", "threats", "jobs", "diagnostics", "certify"]),
    "learning": ("Fitting", ["learn"]),
    "sensors": ("Sensors and smoothing", ["sensors", "smoothing"]),
    "text": ("Shortcuts in text", ["text", "unlearning", "finding"]),
}
_MODULE_ROW = re.compile(r"^\| `(unswayed\.[\w.]+)` \| (.*?) \|", re.MULTILINE)
_LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")


def _reference_pages():
    packages = {name: getattr(unswayed, name).__module__.split(".")[1] for name in unswayed.__all__}
    for page, (title, members) in REFERENCE.items():
        names = [f"unswayed.{name}" for name in list(packages) if packages[name] in members]
        packages = {name: package for name, package in packages.items() if package not in members}
        yield page, title, names
    rows = _MODULE_ROW.findall((ROOT / "docs/api.md").read_text(encoding="utf-8"))
    in_modules = [f"{module}.{name}" for module, names in rows for name in re.findall(r"`(\w+)`", names)]
    yield "modules", "Modules and errors", [*(f"unswayed.{name}" for name in packages), *in_modules]


def _place_on_site(path):
    """Scripts are served as text, so that a browser shows them."""
    if path.is_relative_to(ROOT / "docs"):
        return path.relative_to(ROOT / "docs").as_posix()
    relative = path.relative_to(ROOT).as_posix()
    return ROOT_PAGES.get(relative, f"source/{relative}.txt")


def _linked(page):
    """The files of the repository that a page links to, by the link's text."""
    targets = _LINK.findall(page.read_text(encoding="utf-8"))
    paths = {target: (page.parent / target).resolve() for target in targets}
    return {target: path for target, path in paths.items() if path.is_file()}


def on_files(files, config):
    def add(place, **source):
        files.append(File.generated(config, place, inclusion=InclusionLevel.INCLUDED, **source))

    pages = [*(ROOT / name for name in ROOT_PAGES), *(ROOT / "docs").glob("*.md")]
    for path in {*pages, *(path for page in pages for path in _linked(page).values())}:
        if not path.is_relative_to(ROOT / "docs"):
            add(_place_on_site(path), abs_src_path=str(path))
    for page, title, names in _reference_pages():
        add(f"reference/{page}.md", content="\n\n".join([f"# {title}", *(f"::: {name}" for name in names)]))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.abs_src_path is None:
        return markdown
    places = {target: _place_on_site(path) for target, path in _linked(Path(page.file.abs_src_path)).items()}
    return _LINK.sub(lambda link: f"]({places.get(link[1], link[1])}", markdown)
