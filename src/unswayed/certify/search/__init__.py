"""The search that outer routes share: parts of a region, their best corners, and branch and bound."""
