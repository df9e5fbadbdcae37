"""Results that show themselves in a notebook."""

from importlib import import_module


class Displayed:
    __slots__ = ()

    def _repr_html_(self) -> str:
        # By name, since reports are built on the results and load matplotlib: only a notebook comes here.
        return str(import_module("unswayed.report.results").fragment(self))
