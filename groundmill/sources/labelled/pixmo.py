"""PixMo-Points and PixMo-Count: a row for each image and phrase, with the images already on disk.

The two differ in how they write `points`, and Molmo's loaders scale them to match: a list of {x, y} is in percent of
the upright image, and {x: [...], y: [...]} is in pixels.
"""

import posixpath
from collections.abc import Sequence
from typing import TypedDict
from urllib.parse import unquote

from groundmill.errors import BadInput, Unreadable
from groundmill.records.geometry import Size
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Label, LabelledExample, LabelledPicture
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.files.rows import JSON_SUFFIXES
from groundmill.sources.labelled import label_files
from groundmill.sources.labelled.image_search import upright_size
from groundmill.sources.labelled.indexed import IndexedReader, Tally, put_record
from groundmill.sources.labelled.label_files import Row, as_id, as_numbers, as_text
from groundmill.sources.labelled.row_index import OpenIndex
from groundmill.util.hashing import sha256_bytes
from groundmill.util.progress import some_of
from groundmill.util.text_files import parse_json

_SUFFIXES = (".csv", ".tsv", ".parquet", *JSON_SUFFIXES)
_MAX_PERCENT = 105  # a click can land a little outside
_MAX_SHARE_PAST_PERCENT = 0.05


class _Phrase(TypedDict):
    label: str
    points: list[list[float]] | None  # None: they cannot be read
    in_percent: bool
    count: int | None
    url: str
    sha256: str


class PixMoDataset(IndexedReader):
    format = "pixmo"

    def __init__(self, files: DatasetFiles, settings: DatasetSettings) -> None:
        if not (found := [path for path in label_files.candidates(files, *_SUFFIXES) if _is_pixmo(files, path)]):
            raise BadInput(f"{settings.path} has no table with the columns image_url, label, and points or count.")
        super().__init__(files, settings, found)

    @classmethod
    def recognises(cls, files: DatasetFiles, settings: DatasetSettings) -> bool:
        return any(_is_pixmo(files, path) for path in label_files.few_candidates(files, *_SUFFIXES))

    def _fill(self, rows: OpenIndex, tally: Tally) -> None:
        percent_rows = too_large = fractions = 0
        for row in (row for path in self.label_files for row in label_files.rows(self.files, path)):
            phrase = _phrase(row)
            # Molmo's downloader saves an image under the hash of its URL, with no extension.
            url_hash = phrase["url"] and sha256_bytes(phrase["url"].encode())
            written = as_text(row.get("image_filename")) or as_text(row.get("image")) or url_hash
            if not (written and phrase["label"]):
                tally["Rows with no image or no label, left out"] += 1
                continue
            put_record(rows, [written], phrase)
            _tally(phrase, tally)
            tally["Rows with no file name, whose images are sought as the SHA-256 of image_url"] += written == url_hash
            if phrase["in_percent"] and phrase["points"]:
                largest = max(map(max, phrase["points"]))
                percent_rows += 1
                too_large += largest > _MAX_PERCENT
                fractions += largest <= 1
        if too_large > _MAX_SHARE_PAST_PERCENT * percent_rows or fractions == percent_rows > 0:
            raise BadInput(
                f"The points in {some_of(self.label_files)} should be in percent, 0 to 100, but look like "
                f"{'pixels' if too_large else 'fractions'}. Points in pixels are written as {{x: [...], y: [...]}}."
            )

    def _unique_names(self, records: list[_Phrase]) -> Sequence[str]:
        url, sha256 = records[0]["url"], records[0]["sha256"]
        # The URL's own file name may be as common as image.jpg, so it is tried only where the content is checked.
        checked = [sha256, posixpath.basename(unquote(url.partition("?")[0]))] if sha256 else []
        return list(filter(None, [url and sha256_bytes(url.encode()), *checked]))

    def _example(self, rows: OpenIndex, records: list[_Phrase], paths: list[str]) -> LabelledExample:
        by_label: dict[str, list[_Phrase]] = {}
        for phrase in self._about_this_file(records, paths[0]):
            by_label.setdefault(phrase["label"].casefold(), []).append(phrase)
        size = upright_size(self.files, paths[0])
        labels, expressions, conversations = [], [], []
        for phrases in by_label.values():
            # Several people may have pointed at the same objects: one's points are taken, and all must agree.
            phrase = max(phrases, key=lambda each: len(each["points"] or ()))
            found, count = _labels(phrase, size), phrase["count"]
            labels += found
            if count is None or any(each["count"] != count or each["points"] is None for each in phrases):
                continue
            if count == len(found):
                expressions.append((phrase["label"], [label.key for label in found]))
            elif not found:
                conversations.append([(f"How many {phrase['label']} are there in the image?", str(count))])
        complete = [text for text, _ in expressions]
        return LabelledExample([LabelledPicture(paths[0], labels, size, complete, expressions)], conversations)

    def _about_this_file(self, phrases: list[_Phrase], path: str) -> list[_Phrase]:
        if all(phrase["sha256"] for phrase in phrases):
            sha256 = self.files.sha256(path)
            if not (phrases := [phrase for phrase in phrases if phrase["sha256"] == sha256]):
                raise Unreadable(f"{path} is not the image that was labelled: its SHA-256 is not image_sha256")
        elif len({phrase["url"] for phrase in phrases} - {""}) > 1:
            raise Unreadable(f"{path} is the file name of several image_urls, and only one can be this image")
        return phrases


def _is_pixmo(files: DatasetFiles, path: str) -> bool:
    return any(
        "label" in row and row.keys() & {"image_url", "image_filename"} and row.keys() & {"points", "count"}
        for row in label_files.first_rows(files, path)
    )


def _phrase(row: Row) -> _Phrase:
    points, in_percent = _points(row.get("points"))
    count = as_id(row.get("count"))
    return {
        "label": as_text(row.get("label")),
        "points": points,
        "in_percent": in_percent,
        "count": int(count) if count.isdecimal() else None,
        "url": as_text(row.get("image_url")),
        "sha256": as_text(row.get("image_sha256")).lower(),
    }


def _points(written: object) -> tuple[list[list[float]] | None, bool]:
    """The points, and whether they are in percent."""
    try:
        if isinstance(written, str):  # pandas writes a CSV's cells with Python's quotes
            written = parse_json(written.replace("'", '"').strip() or "[]", "A cell")
        if isinstance(written, dict):
            pairs = [list(pair) for pair in zip(written["x"] or [], written["y"] or [], strict=True)]
        elif isinstance(written, list | None):
            pairs = [[point["x"], point["y"]] for point in written or []]
        else:
            return None, False
    except (KeyError, TypeError, ValueError):
        return None, False
    points = [point for point in map(as_numbers, pairs) if point]
    return points if len(points) == len(pairs) else None, not isinstance(written, dict)


def _tally(phrase: _Phrase, tally: Tally) -> None:
    points, count = phrase["points"], phrase["count"]
    if points is None:
        tally["Rows whose points cannot be read"] += 1
    elif count is None:
        tally["Rows with no count, whose points are not taken to be all that there are"] += 1
    elif count and not points:
        tally["Rows with a count and no points, each kept as a question and its answer"] += 1
    elif count != len(points):
        tally["Rows whose count is not their number of points, which are not complete"] += 1
    in_pixels = bool(points) and not phrase["in_percent"]
    tally["Rows with points in pixels, as in PixMo-Count, where a detector placed them"] += in_pixels


def _labels(phrase: _Phrase, size: Size) -> list[Label]:
    name = phrase["label"]
    if phrase["points"] is None:
        return [Label(name, unusable="its points cannot be read")]
    width, height, scale = (*size, 100) if phrase["in_percent"] else (1, 1, 1)
    return [
        Label(name, f"{name}/{number}", point=(x * width / scale, y * height / scale))
        for number, (x, y) in enumerate(phrase["points"])
    ]
