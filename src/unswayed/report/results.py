"""From any result to its report. Each module of pages registers them with `page_of`."""

import html
from dataclasses import replace

from unswayed.errors import OptionError
from unswayed.report import certificates, fitting, rules  # noqa: F401  (each registers its pages)
from unswayed.report.page import Report, page_of
from unswayed.wording import printable


def _report(result: object) -> Report | None:
    if (report := page_of(result)) is not None:
        return report
    # These load scikit-learn, which the other pages do without.
    from unswayed.report import smoothing, texts  # noqa: F401

    return page_of(result)


def of(result: object, *, title: str = "") -> Report:
    """Make the page for a result.

    Args:
        result: What `fit`, `unlearn`, `audit`, `certify_notes` or `Smoothed.certify` returned, the summary
            of a run with a threat or with labelled atoms, or a reasoner or its model.
        title: What the page is about, for its heading.

    Returns:
        The page.

    Raises:
        OptionError: There is no page for this kind of result.
    """
    if (report := _report(result)) is None:
        raise OptionError(
            f"There is no report for a {type(result).__name__}. Pass the result of fit, unlearn, audit, "
            "certify_notes or smoothing. For scores, call report.certify(reasoner, scores, threat)."
        )
    return replace(report, subject=title)


def fragment(result: object) -> str:
    """For a notebook: the report, or else the result's own words."""
    if report := _report(result):
        return report._repr_html_()
    return f'<pre class="tex2jax_ignore mathjax_ignore">{html.escape(printable(str(result)))}</pre>'
