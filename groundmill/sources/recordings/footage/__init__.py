"""Plain videos and folders of images, which have no signals, and what their names say about episodes and cameras."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

ROOT_EPISODE = "episode"  # for the one that is the dataset's own folder

_PLACE = (
    "front|back|rear|top|side|left|right|cent(?:er|re)|high|low|head|hand|gripper|main|base|chest|global|external"
    "|wrist|ego|exterior|overhead|agentview|rgb|colou?r|observation|images"
)
_GAP = r"[ ._-]"
_DEVICE = rf"(?:cam(?:era)?|view|ext|exterior{_GAP}image)(?:{_GAP}?\d{{1,2}})?"
_FREELY_NAMED = rf"cam(?:era)?(?:{_GAP}(?!(?:ep|episode|take|run|demo|trial|clip)(?![a-z]))[a-z]+)+"
_WORD = rf"(?:{_FREELY_NAMED}|{_DEVICE}|{_PLACE})(?![a-z\d])"
_CAMERA = re.compile(rf"(?<![a-z\d]){_WORD}(?:{_GAP}{_WORD})*", re.IGNORECASE)


def split_camera(stem: str) -> tuple[str, str]:
    """The camera that a name mentions, or blank, and the rest: `ep1_left_wrist` gives `left_wrist` and `ep1`."""
    for found in _CAMERA.finditer(stem):
        rest = "_".join(filter(None, (part.strip(" ._-") for part in (stem[: found.start()], stem[found.end() :]))))
        # `turn_left` and `turn_right` are two tasks, and not two views.
        if not rest or re.search(r"\d$", rest) or re.search("cam|view|wrist", found[0], re.IGNORECASE):
            return found[0], rest
    return "", stem


def episode_names(paths: Sequence[str], taken: Sequence[str] = ()) -> dict[str, str]:
    """By path: itself without its extension, unless two would then be the same."""
    bare = {path: str(PurePosixPath(path).with_suffix("")) for path in paths}
    uses = Counter([*bare.values(), *taken])
    return {path: name if uses[name] == 1 else path for path, name in bare.items()}


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]
