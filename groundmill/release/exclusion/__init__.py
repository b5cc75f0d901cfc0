"""Keeping benchmarks' images and episodes out of releases."""

from groundmill.release.exclusion.loading import hash_benchmark, load_benchmarks
from groundmill.release.exclusion.matching import Benchmarks

__all__ = ["Benchmarks", "hash_benchmark", "load_benchmarks"]
