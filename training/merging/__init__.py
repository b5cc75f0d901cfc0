"""Merging experts that were tuned from one base, without any data. See docs/guides/training.md."""
