"""What the formats with one large label file share: an index of it, episodes' names, and finding their images."""

import posixpath
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from groundmill.errors import Unreadable
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import LabelledExample, LabelledReader
from groundmill.sources.files.base import DatasetFiles
from groundmill.sources.labelled.image_search import ImageSearch, name_before_upload, name_key, path_in_url, tidy_path
from groundmill.sources.labelled.row_index import OpenIndex, RowIndex
from groundmill.util.hashing import digest
from groundmill.util.progress import some_of

Tally = Counter[str]  # for the notes: how many there were of each thing, which is worded in the plural


def put_record(rows: OpenIndex, images: Sequence[str], record: object) -> None:
    """Records about the same images, named as the label file names them, make one episode."""
    rows.put("record", "\n".join(map(tidy_path, images)), record)


class IndexedReader(LabelledReader):
    def __init__(self, files: DatasetFiles, settings: DatasetSettings, label_files: Sequence[str]) -> None:
        super().__init__(files, settings)
        self.label_files = label_files
        self._search = ImageSearch(files, label_files[0])
        self._index = self._current_index()
        with self._rows() as rows:
            self.notes = [f"Labels are read from {some_of(label_files)}.", *rows.get("note")]

    @abstractmethod
    def _fill(self, rows: OpenIndex, tally: Tally) -> None:
        """Streams the label files into `put_record`, the section `note`, and any sections of the format's own."""

    @abstractmethod
    def _example(self, rows: OpenIndex, records: list[Any], paths: list[str]) -> LabelledExample: ...

    def _unique_names(self, records: list[Any]) -> Sequence[str]:
        """Other names of the image, which no different image can have."""
        return ()

    def episodes(self) -> list[str]:
        with self._rows() as rows:
            return list(rows.keys("episode"))

    def is_present(self, episode: str) -> bool:
        return bool(self._present_paths(episode))

    def signature(self, episode: str) -> str:
        paths = self._present_paths(episode)
        return digest(self._index.state, paths, [self.files.stat(path) for path in paths])

    def read(self, episode: str) -> LabelledExample:
        with self._rows() as rows:
            return self._example(rows, *self._records_and_paths(rows, episode))

    def _present_paths(self, episode: str) -> list[str]:
        try:
            with self._rows() as rows:
                return self._records_and_paths(rows, episode)[1]
        except Unreadable:
            return []

    def _records_and_paths(self, rows: OpenIndex, episode: str) -> tuple[list[Any], list[str]]:
        if not (keys := rows.get("episode", episode)):
            raise Unreadable(f"{episode} is not listed in {some_of(self.label_files)}")
        records = rows.get("record", keys[0])
        return records, [self._image(rows, written, records) for written in keys[0].split("\n")]

    def _image(self, rows: OpenIndex, written: str, records: list[Any]) -> str:
        namesakes = [other for other in rows.get("name", name_key(written)) if other != written]
        path = self._search.find(written, namesakes)
        for name in self._unique_names(records):
            path = path or self._search.find(name, unique_name=True)
        if not path and (in_url := path_in_url(written)) != written:
            path = self._search.find(in_url, namesakes)
        original = name_before_upload(written)
        if not path and rows.get("upload", original) == [written]:  # or two uploads had that name
            path = self._search.find_uploaded(original)
        if path:
            return path
        reason = f"listed but absent: {written} is missing"
        if self._search.finds_no_image():
            reason += (
                f", as is every image that {some_of(self.label_files)} names. None is ever downloaded: "
                "put the files beside the labels, or in images/"
            )
        raise Unreadable(reason)

    def _current_index(self) -> RowIndex:
        subject = (type(self).__name__, self.files.location, self.label_files)  # a renamed reader indexes again
        return RowIndex(subject, [self.files.stat(path) for path in self.label_files])

    def _rows(self) -> AbstractContextManager[OpenIndex]:
        if not self._index.is_built():  # the files may have changed since, and must not be stored as the old ones
            self._index = self._current_index()
        return self._index.open(self._build)

    def _build(self, rows: OpenIndex) -> None:
        tally: Tally = Counter()
        self._fill(rows, tally)
        for what, count in (+tally).items():
            rows.put("note", "", f"{what}: {count:,}.")
        for key in rows.keys("record"):
            rows.put("stem", _episode_name(key), key)
            for written in key.split("\n"):
                if not rows.has("written", written):
                    rows.put("written", written, None)
                    rows.put("name", name_key(written), written)
                    if (original := name_before_upload(written)) != name_key(path_in_url(written)):
                        rows.put("upload", original, written)
        for stem in rows.keys("stem"):
            keys = rows.get("stem", stem)
            for key in keys:  # cup.jpg and cup.png keep their extensions
                name = stem if len(keys) == 1 else key.replace("\n", " + ")
                rows.put("episode", f"{name} {digest(key)[:6]}" if rows.has("episode", name) else name, key)


def _episode_name(key: str) -> str:
    return " + ".join(posixpath.splitext(written)[0] for written in key.split("\n"))
