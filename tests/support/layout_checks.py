"""Helpers for testing the readers of HDF5, Zarr and in-house layouts."""

import json
import pickle

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.settings.schema import DatasetSettings
from groundmill.sources import open_source
from groundmill.sources.files.locations import open_files
from groundmill.sources.recordings.layouts.reader import FoundLayout


def opened(path, **settings):
    """Through a pickle, as a Ray actor gets it."""
    source = open_source(DatasetSettings.model_validate({"name": "set", "path": str(path), **settings}))
    return pickle.loads(pickle.dumps(source))


def events(source, episode):
    return [(event.kind, event.frame_index) for event in gripper_events(source.read(episode))]


def is_claimed(path):
    return FoundLayout.recognises(open_files(str(path)), DatasetSettings(name="set", path=str(path)))


def drafted(path):
    """Also checks that the saved draft reads the same."""
    source = opened(path)
    saved = opened(path, **json.loads(json.dumps(source.reader.drafted_settings)))
    assert source.reader.drafted_settings and not saved.reader.drafted_settings
    assert (saved.episodes(), saved.identity, saved.format) == (source.episodes(), source.identity, source.format)
    for episode in source.episodes():
        assert saved.fingerprint(episode) == source.fingerprint(episode)
        assert saved.signature(episode) == source.signature(episode)
    return source
