"""The public pointing benchmarks, each with its official prompt, parser and rule."""

from groundmill.errors import BadInput
from groundmill.evaluation.benchmark import Benchmark
from groundmill.evaluation.conventions import check_convention
from groundmill.release.benchmark_names import PUBLIC

_VERSIONS = {"robospatial": {"polygon": "robospatial", "mask": "robospatial_mask"}}


def load_public(name: str, location: str | None, convention: str | None, rule: str | None = None) -> Benchmark:
    """With no `location` it comes from the hub. With no `convention` it is asked and read in its own."""
    from groundmill.evaluation.benchmarks.public.loading import load

    if name not in PUBLIC:
        raise BadInput(f"'{name}' is not a public benchmark. Choose from: {', '.join(PUBLIC)}.")
    if convention is not None:
        check_convention(convention)
    versions = _VERSIONS.get(name, {})
    if rule is not None and rule not in versions:
        choices = f"Choose from: {', '.join(versions)}." if versions else "It has only one."
        raise BadInput(f"{name} has no rule '{rule}'. {choices}")
    return load(name, versions[rule] if rule else name.replace("-", "_"), location, convention)
