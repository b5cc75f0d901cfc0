"""Which file names belong to one image in all the world. `00.jpg` and `image.jpg` do not."""

import re
import unicodedata
from collections.abc import Set
from urllib.parse import unquote

from groundmill.sources.files.images import IMAGE_SUFFIXES
from groundmill.sources.labelled.coco_labels import coco_image_number
from groundmill.util.hashing import sha256_bytes

ANY_IMAGE_SUFFIXES = (*IMAGE_SUFFIXES, ".gif", ".jfif", ".ppm", ".avif", ".heic")

_RANDOM = re.compile(
    r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"  # a UUID
    r"|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{16}"  # a checksum
    r"|\d{8}_(?=\d{0,9}[a-f])[\da-f]{10}(?![\da-z])"  # Flickr's number and secret
)
# A recorder writes the same long names for every run of a task.
_RECORDER_WORD = re.compile(r"(?<![a-z])(frames?|episodes?|ep|step|cam|camera|rgb|colou?r|demo|traj)(?![a-z])")
_MIN_LETTERS, _MIN_WORDS = 24, 5
_MIN_RUN, _RUN_DENSITY = 3, 0.9  # COCO itself uses little over half of its numbers


def name_id(path: str) -> str | None:
    """The same whatever the folder, case, Unicode form and image format."""
    name = unicodedata.normalize("NFC", re.split(r"[/\\]", path.strip())[-1]).casefold()
    if "." in name and not name.endswith(ANY_IMAGE_SUFFIXES):
        return None
    stem = name.rpartition(".")[0] or name
    if (number := coco_image_number(stem)) is not None:
        return f"coco:{number}"
    words = set(re.findall(r"[^\W\d_]{3,}", stem))
    is_wordy = len(words) >= _MIN_WORDS and sum(map(len, words)) >= _MIN_LETTERS and not _RECORDER_WORD.search(stem)
    return stem if _RANDOM.search(stem) or (is_wordy and stem != name) else None


def ids_in(text: str) -> list[str]:
    """Of a file name, a checksum or a URL."""
    if not text.startswith(("http://", "https://")):
        return list(filter(None, [name_id(text)]))
    # Molmo's downloader saves an image under the hash of its URL.
    url_hash = sha256_bytes(text.encode(errors="surrogatepass"))
    return list(filter(None, [url_hash, name_id(unquote(re.split("[?#]", text)[0]))]))


def without_frame_numbers(ids: Set[str]) -> Set[str]:
    """Twelve-digit names that run on without gaps count frames, and are not COCO's."""
    numbers = {each: int(each[5:]) for each in ids if re.fullmatch(r"coco:\d+", each)}
    span = max(numbers.values(), default=0) - min(numbers.values(), default=0) + 1
    return ids - numbers.keys() if len(numbers) >= max(_MIN_RUN, _RUN_DENSITY * span) else ids
