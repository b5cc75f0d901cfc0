import json

import numpy as np
import pytest

from groundmill.errors import BadInput
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.presets import find_preset
from groundmill.sources.recordings.channels import Channel
from groundmill.sources.recordings.grippers import find_grippers
from groundmill.sources.recordings.lerobot.metadata import LeRobotFeature

LOW_HIGH_LOW = np.r_[np.zeros(10), np.full(10, 50.0), np.zeros(10)]


def guess(names, robot="", signal=LOW_HIGH_LOW, column="action", **settings):
    channels = [Channel(column, index, name) for index, name in enumerate(names)]
    samples = [{column: np.tile(signal[:, None], len(names))}]
    found = find_grippers(
        channels, samples, find_preset(None, "", robot, [column]), DatasetSettings(name="d", path="d", **settings)
    )
    return [(each.arm, each.indices, each.high_means_open) for each in found]


@pytest.mark.parametrize(
    ("names", "robot", "expected"),
    [
        (["x", "gripper"], "", [("arm", (1,), False)]),
        (["x", "gripper.pos"], "so101_follower", [("arm", (1,), True)]),
        (["x", "gripper_width"], "", [("arm", (1,), True)]),
        (["x", "gripper_closed"], "aloha", [("arm", (1,), False)]),
        (["gripper_x", "gripper_vel", "gripper"], "", [("arm", (2,), False)]),
        (["LeftGripper.pos", "j", "RightGripper.pos"], "", [("left", (0,), False), ("right", (2,), False)]),
        (["left_finger", "right_finger"], "aloha", [("arm", (0,), True)]),
        (
            ["kRightWristYaw", "kRightHandRing", "kRightHandIndex", "kRightHandThumb"],
            "Inspire",
            [("right", (1, 2), True)],
        ),
        ([f"j{n}" for n in range(12)], "so100_bimanual", [("arm1", (5,), True), ("arm2", (11,), True)]),
        ([""] * 7, "", [("arm", (6,), False)]),
        (["x", "y"], "", []),
        (
            ["left_arm_joint_7_rad", "left_hand_joint_1_rad", "left_hand_joint_2_rad", "right_hand_joint_1_rad"],
            "",
            [("left", (1, 2), False), ("right", (3,), False)],
        ),
        (["l_gripper", "r_gripper"], "", [("left", (0,), False), ("right", (1,), False)]),
        (["gripper_qvel", "gripper_qpos"], "", [("arm", (1,), False)]),
        (["thumb", "index", "middle", "ring", "pinky"], "", [("arm", (1, 2, 3, 4), False)]),
        ([""] * 16, "mobile_aloha", [("left", (6,), True), ("right", (13,), True)]),
        ([*"abcde", "arm_gripper.pos", "x.vel", "y.vel", "theta.vel"], "lekiwi_client", [("arm", (5,), True)]),
        (
            ["kLeftHandThumb0", "kLeftHandMiddle0", "kLeftHandIndex0", "kRightHandThumb0", "kRightHandIndex0"],
            "Unitree_G1_Dex3",
            [("left", (1, 2), True), ("right", (4,), False)],
        ),
    ],
)
def test_guesses(names, robot, expected):
    assert guess(names, robot) == expected


def test_a_seventh_joint_that_sweeps_is_not_a_gripper():
    assert guess([""] * 7, signal=np.linspace(0, 1, 30)) == []


def test_the_measured_state_serves_where_the_command_was_never_filled_in():
    channels = [Channel("action", 0, "gripper"), Channel("observation.state", 0, "gripper")]
    samples = [{"action": np.zeros((30, 1)), "observation.state": LOW_HIGH_LOW[:, None]}]
    assert find_grippers(channels, samples, None, DatasetSettings(name="d", path="d"))[0].column == "observation.state"


def test_the_user_overrides_the_signal_or_only_its_polarity():
    assert guess(["x", "gripper"], high_means_open=True) == [("arm", (1,), True)]
    assert guess(["x", "gripper"], grippers=[{"column": "action", "arm": "a", "high_means_open": True}]) == [
        ("a", (0,), True)
    ]
    assert guess(["x", "gripper"], grippers=[]) == []
    with pytest.raises(BadInput, match=r"no gripper signal action:5. It has action \(0-1\)"):
        guess(["x", "gripper"], grippers=[{"column": "action", "indices": [5]}])


def found_in(values, names=None, column="action"):
    channels = [Channel(column, index, name) for index, name in enumerate(names or [""] * values.shape[1])]
    return find_grippers(channels, [{column: values}], None, DatasetSettings(name="d", path="d"))


@pytest.mark.parametrize(
    ("width", "switched", "column"), [(8, [6], "action"), (16, [6, 13], "action"), (7, [6], "actions")]
)
def test_a_stop_flag_or_a_base_may_follow_nameless_grippers(width, switched, column):
    values = np.tile(np.linspace(0, 1, 30)[:, None], width)
    values[:, -1] = np.arange(30) == 29
    values[:, switched] = LOW_HIGH_LOW[:, None]
    assert [each.indices[0] for each in found_in(values, column=column)] == switched


def test_joints_that_count_the_other_way_do_not_cancel_the_fingers():
    values = LOW_HIGH_LOW[:, None] * [-2, -1, 1, 1, 1, 0]
    (hand,) = found_in(values, [f"left_hand_joint_{n}" for n in range(6)])
    assert (hand.indices, hand.high_means_open) == ((2, 3, 4, 5), False)


def test_relative_commands_are_told_from_levels():
    pushes = np.zeros((30, 1))
    pushes[10:13], pushes[20:23] = 1, -1
    (gripper,) = found_in(pushes, ["gripper"])
    assert (gripper.relative, gripper.high_means_open) == (True, False)
    assert not found_in(LOW_HIGH_LOW[:, None] / 25 - 1, ["gripper"])[0].relative


SO_ARM = [("arm", "action", (5,))]


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        ("ego-view-no-robot-type", []),  # 28 names for 30 values, so none can be trusted
        ("franka-fer", []),
        ("realman-dual", [("left", "action", (7,)), ("right", "action", (15,))]),
        ("so100-empty", SO_ARM),
        ("so101-aws", SO_ARM),
        ("so101-phone-camera", SO_ARM),
        ("so101-dual-xr", [("left", "action.left_gripper.pos", (0,)), ("right", "action.right_gripper.pos", (0,))]),
        ("vive-tracker", [("left", "observation.gripper.left", (0,)), ("right", "observation.gripper.right", (0,))]),
        ("ymbot", []),
    ],
)
def test_the_names_in_real_datasets(shared_data, dataset, expected):
    info = json.loads((shared_data / "robot/lerobot-info-only" / dataset / "meta/info.json").read_bytes())
    features = {
        key: LeRobotFeature(**each) for key, each in info["features"].items() if each["dtype"].startswith("float")
    }
    channels = [Channel(key, i, name) for key, each in features.items() for i, name in enumerate(each.value_names())]
    sweeps = {key: np.tile(np.linspace(0, 1, 30)[:, None], each.width) for key, each in features.items()}
    preset = find_preset(None, "", info.get("robot_type") or "", features)
    found = find_grippers(channels, [sweeps], preset, DatasetSettings(name="d", path="d"))
    assert [(each.arm, each.column, each.indices) for each in found] == expected
