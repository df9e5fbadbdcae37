"""Learning from labels: rule weights, sensor trust and conformal sets."""
