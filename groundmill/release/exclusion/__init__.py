"""Keeping benchmarks' images and episodes out of releases."""
