from unswayed.certify.search.branching import CLOSE_ENOUGH

TOLERANCE = CLOSE_ENOUGH
