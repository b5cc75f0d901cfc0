"""Benchmarks given as a JSON Lines file of questions. docs/reference/more-benchmarks.md describes the format."""

from groundmill.evaluation.benchmarks.question_files.loading import load_question_file

__all__ = ["load_question_file"]
