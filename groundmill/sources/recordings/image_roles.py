"""What an array's name says that its images are of. It matters only where the array itself cannot tell."""

import re

_DEPTH = r"\w*depth\w*|disparity|distances?|range"
_DERIVED = r"\w*masks?|seg|segs|segm\w*|semantics?|normals?|(opt\w*)?flows?|xyz|points?|goals?|next obs"
_ONLY_A_CAMERA = rf"\b(({_DEPTH}|goal|normal|point) (cam|camera|view)|view points?|(close|short|mid|long) range)\b"


def words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()))


def names_another_role(name: str, *, is_colour: bool) -> bool:
    """Depth, masks and goals are often stored as colour too. But `depth_cam` or `goal_view` only names a camera."""
    parts = [re.sub(r"(?<=[a-z])(?=\d)", " ", words(part)) for part in name.split("/")]
    if is_colour:
        parts = [re.sub(_ONLY_A_CAMERA, "", part) for part in parts]
        if parts[-1] in ("rgb", "color", "colour"):  # the colour stream in a depth sensor's group
            parts = [re.sub(rf"\b({_DEPTH})\b", "", part) for part in parts]
    return bool(re.search(rf"\b({_DEPTH}|{_DERIVED})\b", " ".join(parts)))
