"""What an array's name says that its images are of. It matters only where the array itself cannot tell."""

import re

_DEPTH = r"\w*depth\w*|disparity|distances?|range"
_DERIVED = r"\w*masks?|seg|segs|segm\w*|semantics?|normals?|(opt\w*)?flows?|xyz|points?|goals?|next obs"
_CAMERA_WORD = r"(cam|camera|view)\d*"


def words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def names_another_role(name: str, *, is_colour: bool) -> bool:
    """Depth, masks and goals are often stored as colour too. But `depth_cam` or `goal_view` only names a camera."""
    parts = [re.sub(r"(?<=[a-z])(?=\d)", " ", words(part)) for part in name.split("/")]
    if is_colour:
        parts = [re.sub(rf"\b({_DEPTH}|goal|normal) {_CAMERA_WORD}\b", "", part) for part in parts]
    return bool(re.search(rf"\b({_DEPTH}|{_DERIVED})\b", " ".join(parts)))
