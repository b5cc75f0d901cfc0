"""The benchmarks that a release is expected to have been checked against."""

import re
from collections.abc import Collection, Sequence

# Each with a file that only it has, as a pattern from its top folder.
WELL_KNOWN = {
    "Where2Place": r"point_questions\.jsonl",
    "PixMo-Count": None,  # its files are named like any other on the hub
    "RoboSpatial": r"(data/)?compatibility-\d+-of-\d+\.parquet",
    "RefSpatial": r"(location|placement)/question\.json|(data/)?placement-\d+-of-\d+\.parquet",
    "PointArena": r"selected_images(\.zip|/.*)",
    "RoboAfford": r"annotations_(norm|abs)xy\.json",
    "ShareRobot": r"(affordance|trajectory)/test\.json",
}
_OTHER_NAMES = {"PointArena": ["pointbench"]}
_SAYS_NOTHING = re.compile(r"(selected_)?images?|data|test|val(idation)?|snapshots|[\da-f]{40}|.*\.[a-z]+")


def recognise(name: str, location: str, paths: Sequence[str], with_images: Collection[str]) -> tuple[str, ...]:
    """Those that supplied images. `paths` are the benchmark's files, of which `with_pictures` gave some."""
    if not with_images:
        return ()
    # Folders further up say whose project this is, and not what the data is.
    own_folder = next((part for part in location.lower().split("/")[::-1] if not _SAYS_NOTHING.fullmatch(part)), "")
    tops = {path.partition("/")[0] for path in with_images}
    said = [_plain(each) for each in (name, own_folder, *tops)]
    return tuple(
        known
        for known, marker in WELL_KNOWN.items()
        if any(spelling in each for each in said for spelling in (_plain(known), *_OTHER_NAMES.get(known, ())))
        or (marker and any(each.startswith(top) for top in _folders_with(marker, paths) for each in with_images))
    )


def _plain(text: str) -> str:
    return re.sub(r"[^a-z\d]", "", text.lower())


def _folders_with(marker: str, paths: Sequence[str]) -> set[str]:
    pattern = re.compile(rf"(|.*?/)(?:{marker})", re.IGNORECASE)
    return {found[1] for path in paths if (found := pattern.fullmatch(path))}
