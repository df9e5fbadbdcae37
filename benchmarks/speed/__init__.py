"""The parts of the benchmarks page. `benchmarks/run.py` runs them."""
