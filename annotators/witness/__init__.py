"""The robot as a witness: what an episode's motion says about its objects."""

from collections.abc import Mapping

from groundmill.records import EpisodeLabels


def apply_witness(labels: EpisodeLabels) -> None:
    """With no witness rows, it does nothing."""


def agreement(labels: EpisodeLabels, names_by_object: Mapping[str, str]) -> dict[str, tuple[float, float]]:
    """For each linked object, the share of its other keyframes, and of its other cameras, that give it its name."""
    return {}
