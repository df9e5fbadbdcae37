"""The scores at which one column of each row is least likely, for a fit that trains against a threat."""

import numpy as np

from unswayed.arrays import Floats, Ints
from unswayed.certify.goals import LOWER, Goals
from unswayed.certify.region import NOMINAL, Region
from unswayed.certify.routes import ExactRoute, OuterRoute
from unswayed.engine import Engine


def lowering_scores(engine: Engine, route: ExactRoute | OuterRoute, region: Region, columns: Ints) -> Floats:
    """Find the witness of one lower bound in each row, with no branching.

    Args:
        engine: The compiled model.
        route: A route that bounds those columns.
        region: Where the scores may go. Every row must be possible.
        columns: The column to lower in each row.

    Returns:
        The scores, as (given columns, rows).
    """
    rows = np.arange(region.row_count)
    query, position_of = np.unique(columns, return_inverse=True)
    if isinstance(route, ExactRoute):
        extremes = route.extremes(region, query)
        codes = extremes.corners(rows, columns, np.zeros(len(rows), bool))
        codes = np.where(np.isnan(extremes.lowest[position_of, rows, None]), NOMINAL, codes)
    else:
        nominal = engine.run(region.ends[NOMINAL], region.given, query, threads=1).marginals
        goals = Goals(rows, columns, np.full(len(rows), LOWER))
        codes = route.solve(region, goals, -nominal[position_of, rows], 0.0).corners
    return np.asarray(np.choose(codes.T, region.ends))
