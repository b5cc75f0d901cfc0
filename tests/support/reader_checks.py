"""Helpers for testing the readers of masks and depth."""

import io
import pickle

import numpy as np
from PIL import Image

from groundmill.records.labels import EpisodeLabels
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.files.locations import open_files
from groundmill.sources.labelled.source import LabelledSource


def recognised(reader_class, path):
    return reader_class.recognises(open_files(str(path)), DatasetSettings(name="set", path=str(path)))


def opened(reader_class, path):
    """As an actor gets it."""
    assert recognised(reader_class, path)
    reader = reader_class(open_files(str(path)), DatasetSettings(name="set", path=str(path)))
    return pickle.loads(pickle.dumps(LabelledSource(reader)))


def imported(source, episode):
    source.signature(episode)
    source.length(episode)
    source.fingerprint(episode)
    labels = EpisodeLabels("set", episode)
    source.import_into(labels)
    return labels


def complete(labels):
    assert all(row.state == "complete" for row in labels.coverage)
    return [name for row in labels.coverage for name in row.names]


def save(path, values, palette=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(values)
    if palette:
        image.putpalette([0, 0, 0, *np.random.default_rng(0).integers(50, 255, 765).tolist()])
    image.save(path)


def depth_m(frame):
    return np.asarray(Image.open(io.BytesIO(frame.depth_png_mm))) / 1000


def camera_points(frame, mask):
    """The mask's pixels that have a depth, in metres."""
    depth = depth_m(frame)
    rows, columns = np.nonzero(mask & (depth > 0))
    rays = np.linalg.inv(np.reshape(frame.intrinsics, (3, 3))) @ np.stack([columns, rows, np.ones_like(rows)])
    return (rays * depth[rows, columns]).T
