"""The benchmarks that `eval` can run."""
