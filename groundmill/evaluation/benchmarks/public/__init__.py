"""The public pointing benchmarks, each with its official prompt, parser and rule."""
