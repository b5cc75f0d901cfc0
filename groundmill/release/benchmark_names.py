"""The benchmarks' names and hub copies. They are not in `evaluation`, since a release must keep them out."""

from collections.abc import Iterable

from groundmill.sources.files.locations import HUB_PREFIX, locate

HELD_OUT, ROBOT_GROUNDING, ALL_SEVEN = "held-out", "robot-grounding", "avg-7"
_HUB_IDS = {
    "where2place": "wentao-yuan/where2place",
    "pixmo-count": "kcz358/pixmo-count",  # its authors' own copy holds only URLs
    "robospatial": "chanhee-luke/RoboSpatial-Home",
    "refspatial": "BAAI/RefSpatial-Bench",
    "pointarena": "PointArena/pointarena-data",
    "roboafford": "tyb197/RoboAfford-Eval",
    "sharerobot-affordance": "BAAI/ShareRobot-Bench",
    "sharerobot-trajectory": "BAAI/ShareRobot-Bench",
}
PUBLIC = tuple(_HUB_IDS)
AVG_7 = PUBLIC[:7]
_ALIASES = {"sharerobot": "sharerobot-affordance"}


def spelt_as_one_of(known: Iterable[str], name: str) -> str | None:
    """`PixMo_Count` is `pixmo-count`."""
    return ({folded(each): each for each in known} | _ALIASES).get(folded(name))


def folded(name: str) -> str:
    """Without case, spaces or punctuation."""
    return "".join(filter(str.isalnum, name.casefold()))


def public_location(name: str, given: str | None) -> str:
    return locate(given) if given else HUB_PREFIX + _HUB_IDS[name]
