"""Running work on a Dask cluster: partitions in, tasks, and outputs that appear whole."""
