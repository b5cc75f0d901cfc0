"""Where a surface is bare, and where a given object could stand. See docs/internals/question-rules.md."""

from groundmill.scoring.places.depth import centre_m
from groundmill.scoring.places.questions import fits, free_space, placement
from groundmill.scoring.places.surfaces import find_surfaces
from groundmill.scoring.places.zones import Direction

__all__ = ["Direction", "centre_m", "find_surfaces", "fits", "free_space", "placement"]
