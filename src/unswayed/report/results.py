"""From any result to its report. A page's module is imported only when its kind of result is at hand."""

import html
from dataclasses import replace
from typing import Any

from unswayed.errors import OptionError
from unswayed.jobs.certify_summary import CertifySummary
from unswayed.model import Model
from unswayed.reasoner import Reasoner
from unswayed.report.certificates import summary_report
from unswayed.report.page import Report
from unswayed.report.rules import rules_section, size_in_words
from unswayed.report.wording import printable


def _report(result: Any) -> Report | None:
    if isinstance(result, CertifySummary):
        return summary_report(result)
    if isinstance(result, Reasoner | Model):
        model = result.model if isinstance(result, Reasoner) else result
        section = rules_section(model)
        return Report(kind="Model", claim=size_in_words(model), sections=[section])
    kind = type(result).__name__ if type(result).__module__.startswith("unswayed.") else None
    if kind in ("FitResult", "FitSummary"):
        from unswayed.report.fitting import fit_report

        return fit_report(result.summary, result.model) if kind == "FitResult" else fit_report(result)
    if kind in ("Audit", "Unlearned", "NoteCertificate"):
        from unswayed.report import texts

        if kind == "Audit":
            return texts.audit_report(result)
        return texts.repair_report(result) if kind == "Unlearned" else texts.notes_report(result)
    if kind == "SmoothedDecisions":
        from unswayed.report.smoothing import smoothing_report

        return smoothing_report(result)
    return None


def of(result: object, *, title: str = "") -> Report:
    """The report on what `fit`, `unlearn`, `audit`, `certify_notes`, `Smoothed.certify` or
    `Reasoner.evaluate` with a threat returned, or on a reasoner or its model."""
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
