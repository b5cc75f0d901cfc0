"""Names that are hashed into signatures, fingerprints and ids. Renaming one would make users' lakes start again."""

from dataclasses import fields

import pytest

from groundmill.evaluation.benchmarks.robot.folder import StoredQuestion
from groundmill.models.vlm import identity
from groundmill.records.labels import ArmPath, GripperEvent, Rle
from groundmill.records.recording import CameraGeometry
from groundmill.scoring.judge import AnswerKey, GivenBox, Target
from groundmill.settings.layout import CameraLayout, Layout, PoseLayout
from groundmill.sources.base import Label, LabelledPicture
from groundmill.sources.presets import DepthColumn, GeometryColumns, PoseColumn
from groundmill.sources.recordings.layouts.listing import Entry
from groundmill.sources.recordings.lerobot import metadata as lerobot
from groundmill.sources.recordings.lerobot.videos import VideoPlace
from groundmill.sources.recordings.rlds.metadata import Feature

BY_REPR = {
    Entry: "Entry(path names part group rows file_rows problem)",
    lerobot.EpisodeEntry: "EpisodeEntry(index tasks data_path videos length first_row is_ambiguous)",
    lerobot.VideoEntry: "VideoEntry(path from_s to_s)",
    VideoPlace: "VideoPlace(video problem may_be_anothers note)",
    Feature: "Feature(key dtype shape encoding)",
    StoredQuestion: "StoredQuestion(question_id kind dataset episode frame_ids template query question answer key "
    "origin)",
    AnswerKey: "AnswerKey(form size may_decline targets path words given)",
    Target: "Target(box mask)",
    GivenBox: "GivenBox(box image size)",
    Rle: "Rle(size counts)",
}
BY_FIELD_ORDER = {
    Label: "name key box mask point kind parent_key attributes unusable other_names role rest track",
    LabelledPicture: "path labels declared_size complete expressions contacts geometry camera frame_index timestamp_s "
    "reason instruction licence contact_regions presumed",
    CameraGeometry: "depth_m intrinsics world_to_camera",
    GripperEvent: "arm kind frame_index timestamp_s",
    ArmPath: "arm timestamps_s poses",
}
BY_FIELD_NAMES = {
    Layout: "episodes groups episode_ends episode_column cameras signals instruction time fps poses",
    CameraLayout: "pictures upside_down depth depth_unit_m intrinsics camera_to_world world_to_camera",
    PoseLayout: "position quaternion_xyzw quaternion_wxyz roll_pitch_yaw axis_angle",
    lerobot.LeRobotInfo: "codebase_version fps features data_path video_path chunks_size robot_type "
    "instruction_segments",
    lerobot.LeRobotFeature: "dtype shape names is_depth_map",
    lerobot.SubtaskSpan: "instruction start_frame_index end_frame_index",
    PoseColumn: "column rotation",
    DepthColumn: "column units_per_m",
    GeometryColumns: "depth intrinsics world_to_camera",
    identity._Weights: "claimed rounds",
    identity._Answer: "text logprobs",
}


@pytest.mark.parametrize("record", BY_REPR)
def test_a_record_whose_repr_is_hashed_keeps_its_names(record):
    assert f"{record.__qualname__}({' '.join(each.name for each in fields(record) if each.repr)})" == BY_REPR[record]


@pytest.mark.parametrize("record", BY_FIELD_ORDER)
def test_a_label_keeps_its_fields_in_order(record):
    assert " ".join(each.name for each in fields(record)) == BY_FIELD_ORDER[record]


@pytest.mark.parametrize("model", BY_FIELD_NAMES)
def test_a_model_whose_dump_is_hashed_keeps_its_fields(model):
    assert set(model.model_fields) == set(BY_FIELD_NAMES[model].split())
