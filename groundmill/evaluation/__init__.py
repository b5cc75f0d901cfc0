"""Scoring labels and answers against a truth that the annotators never saw."""
