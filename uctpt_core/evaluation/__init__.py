"""Runs over datasets: the runner, its records, and the metrics computed from them."""
