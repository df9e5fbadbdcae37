"""The pages in headless Chromium, at the width of a laptop and of a phone."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

import unswayed
from tests.report.pages import MARKUP, awkward_report, scores
from unswayed import report

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --dump-dom"
)
# The pages allow no script of their own, so each is measured from a page that frames it.
MEASURE = """
onload = () => {
  const found = [...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, root = page.documentElement;
    page.querySelectorAll("details").forEach(details => details.open = true);
    return {
      title: page.title,
      claim: page.querySelector("h1").innerText,
      claimTop: page.querySelector("h1").getBoundingClientRect().top,
      text: page.body.innerText,
      styled: frame.contentWindow.getComputedStyle(page.querySelector(".tiles")).display == "grid",
      overflow: root.scrollWidth - root.clientWidth,
      images: [...page.images].map(image => image.naturalWidth > 100 && image.alt != ""),
      outside: page.querySelectorAll(
        "script, [onerror], [src]:not([src^='data:']), [href]:not([href^='data:'])").length,
    };
  });
  document.body.textContent = JSON.stringify(found);
};
"""


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not on PATH")
def test_pages_render_whole_and_run_nothing(pets, repair, tmp_path, monkeypatch):
    monkeypatch.setattr("unswayed.jobs.review.WEAKEST_ROWS", 2)
    reports = [
        awkward_report(),
        report.certify(pets, scores(60), unswayed.Shift(0.1), largest=True),
        report.of(unswayed.fit(pets, scores(60))),
        report.of(repair),
        report.of(repair.before),
    ]
    sources = [html.escape(page.html()) for page in reports]
    frames = [f'<iframe width={width} srcdoc="{page}"></iframe>' for page in sources for width in (1100, 360)]
    outer = tmp_path / "frames.html"
    outer.write_text(f"<meta charset=utf-8><script>{MEASURE}</script>{''.join(frames)}", encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    line = [CHROMIUM, *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path / 'profile'}", outer.as_uri()]
    dom = subprocess.run(line, capture_output=True, encoding="utf-8", timeout=180, check=True).stdout
    found = json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.DOTALL)[1]))

    for seen, page in zip(found, (page for page in reports for _ in range(2)), strict=True):
        assert seen["claim"] == page.claim
        assert seen["claimTop"] < 200
        assert seen["styled"]
        assert seen["images"] == [True] * len(page.figures)
        assert seen["overflow"] == seen["outside"] == 0
    assert found[0]["title"] == f"Certificate: {MARKUP}"
    assert MARKUP in found[0]["text"]
