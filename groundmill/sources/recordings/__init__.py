"""Readers of robot recordings, which the models annotate."""
