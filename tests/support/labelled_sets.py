"""Helpers for testing the readers of label files."""

import json

from PIL import ExifTags, Image

from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source


def write_image(path, size=(40, 30), colour="red", orientation=1):
    path.parent.mkdir(parents=True, exist_ok=True)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.new("RGB", size, colour).save(path, "PNG" if path.suffix.lower() == ".png" else "JPEG", exif=exif)


def write_json(path, value, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, ensure_ascii=False), encoding=encoding)


def opened(path, **settings):
    return open_source(DatasetSettings(name="set", path=str(path), **settings))


def imported(source, episode=None):
    labels = EpisodeLabels("set", episode or source.episodes()[0])
    source.import_into(labels)
    return labels


def coverage(labels):
    return {row.state: set(row.names) for row in labels.coverage}


def expression_boxes(labels):
    boxes = {each.object_id: each.box for each in labels.objects}
    return {each.text: [boxes[object_id] for object_id in each.object_ids] for each in labels.expressions}
