"""From files as robots and simulators write them, to each arm's grasps and releases."""

import json

import numpy as np
import pytest

from groundmill.records.labels import Guess
from tests.support import rlds_writer as rlds
from tests.support.gripper_recordings import (
    FROM_REST,
    HOLD,
    IDLE,
    LATER_HOLD,
    LATER_PICK,
    LENGTH,
    PICK,
    closed,
    events_by_arm,
    jaw_m,
    joints,
    write_signals,
)
from tests.support.layout_checks import drafted, events, opened
from tests.support.layout_writers import write_hdf5

IMAGES = np.zeros((LENGTH, 16, 16, 3), np.uint8)
STATE = "observation.state"


def mirrored(jaw):
    return np.column_stack([jaw, -jaw])


def demo(tmp_path, arrays, env_name="Lift", **settings):
    content = {f"data/demo_0/{key}": value for key, value in (arrays | {"obs/front_image": IMAGES}).items()}
    write_hdf5(tmp_path / "d.hdf5", content | {"data@env_args": json.dumps({"env_name": env_name})})
    return opened(tmp_path, **settings)


@pytest.mark.parametrize("closing", [PICK, FROM_REST])
@pytest.mark.parametrize(("width", "index"), [(4, 3), (7, 6), (8, 7), (10, 9), (11, 6), (12, 6), (13, 6)])
@pytest.mark.parametrize("has_fingers", [True, False])
def test_robosuite_and_robocasa_with_any_controller(tmp_path, closing, width, index, has_fingers):
    actions = joints(width, **{f"at{index}": 2 * closing - 1})
    if width == 12:  # the mode changes as the base moves
        actions[:, 7:], actions[:, 11] = 0, 2 * closed((2, 12)) - 1
    fingers = {"obs/robot0_gripper_qpos": mirrored(jaw_m(closing))} if has_fingers else {}
    source = demo(tmp_path, {"actions": actions} | fingers)
    assert events(source, "d/demo_0") == HOLD
    assert Guess("polarity") not in source.guesses


@pytest.mark.parametrize("index", [0, 1])
def test_a_presets_polarity_does_not_pass_to_the_fingers(tmp_path, index):
    arrays = {"actions": joints(3), "obs/robot0_gripper_qpos": mirrored(0.04 * (1 - FROM_REST))}
    source = demo(tmp_path, arrays, grippers=[{"column": "obs/robot0_gripper_qpos", "indices": [index]}])
    assert events(source, "d/demo_0") == HOLD
    assert "preset" not in source.grippers[0].basis


@pytest.mark.parametrize("closing", [PICK, FROM_REST])
@pytest.mark.parametrize(
    ("env_name", "told_by"),
    [
        ("Isaac-Lift-Cube-Franka-v0", {}),
        ("", {"initial_state/articulation/robot/joint_position": np.zeros((1, 9))}),
        ("MyTask", "jaws"),
    ],
)
def test_isaac_lab_writes_robomimics_layout_with_the_opposite_command(tmp_path, closing, env_name, told_by):
    others = {"obs/gripper_pos": mirrored(jaw_m(closing))} if told_by == "jaws" else told_by
    source = demo(tmp_path, {"actions": joints(7, at6=1 - 2 * closing)} | others, env_name)
    assert events(source, "d/demo_0") == HOLD
    assert ("in spite of the robomimic preset" in source.grippers[0].basis) == (told_by == "jaws")


def test_the_users_polarity_wins_over_the_jaws(tmp_path):
    arrays = {"actions": joints(7, at6=1 - 2 * PICK), "obs/gripper_pos": mirrored(jaw_m(PICK))}
    assert events(demo(tmp_path, arrays, high_means_open=False), "d/demo_0") == [("grasp", 60)]


@pytest.mark.parametrize("closing", [PICK, FROM_REST])
@pytest.mark.parametrize(("width", "index"), [(4, 3), (7, 6), (8, 7), (13, 7)])
def test_maniskills_nameless_jaws_settle_its_command(tmp_path, closing, width, index):
    arrays = {
        "actions": joints(width, **{f"at{index}": 1 - 2 * closing})[:-1],
        "obs/agent/qpos": joints(9, at7=jaw_m(closing), at8=jaw_m(closing)),
        "obs/extra/tcp_pose": joints(7),
        "obs/sensor_data/base_camera/rgb": IMAGES,
    }
    write_hdf5(tmp_path / "trajectory.h5", {f"traj_0/{key}": value for key, value in arrays.items()})
    source = drafted(tmp_path)
    assert events(source, "trajectory/traj_0") == HOLD
    assert Guess("polarity") not in source.guesses


@pytest.mark.parametrize("name", ["robomimic_ph", "robomimic_mg"])
def test_robomimic_in_tfds_with_two_arms_and_a_last_action_of_zeros(tmp_path, name):
    action = np.full((rlds.LENGTH, 14), 0.1, np.float32)
    action[:, 6], action[:, 13], action[-1] = -1, rlds.holding(-1, 1), 0
    fingers = {"steps/observation/robot0_gripper_qpos": mirrored(rlds.holding(0.04, 0.04))}
    fingers["steps/observation/robot1_gripper_qpos"] = mirrored(rlds.holding(0.04, 0.02))
    rlds.write_rlds(tmp_path, [rlds.episode(0, {"steps/action": action} | fingers)], name)
    assert events_by_arm(opened(tmp_path), "train/0") == {"robot1": [("grasp", rlds.GRASP), ("release", rlds.RELEASE)]}


@pytest.mark.parametrize(
    ("robot", "shut", "wide"),
    [("omx_follower", 48, 60), ("openarm_follower", 0, -60), ("rebot_b601_follower", 0, -250)],
)
@pytest.mark.parametrize("is_bimanual", [False, True])
def test_lerobots_arms_that_rest_closed(tmp_path, robot, shut, wide, is_bimanual):
    names, action = ["elbow.pos", "gripper.pos"], 90 * joints(2)
    action[:, 1] = wide + FROM_REST * (shut - wide)
    if is_bimanual:
        robot, names = f"bi_{robot}", [f"{side}_{name}" for side in ("left", "right") for name in names]
        action = np.hstack([90 * joints(2, at1=(shut - 0.4 * PICK) / 90), action])  # the left one only twitches
    source = opened(write_signals(tmp_path, [{"action": action}], {"action": names}, robot))
    assert events_by_arm(source, "0") == {"right" if is_bimanual else "arm": HOLD}
    assert Guess("polarity") not in source.guesses


@pytest.mark.parametrize("command", [FROM_REST, 1 - FROM_REST, 255 * FROM_REST], ids=["closes", "opens", "bytes"])
@pytest.mark.parametrize(
    ("name", "fingers", "basis"),
    [
        ("gripper_width", 2000 * jaw_m(FROM_REST), "the signal's name"),
        ("gripper_closed", np.roll(FROM_REST, 1), "the signal's name"),
        ("gripper", np.where(FROM_REST, 0.01, 0.08), "in metres"),
        ("gripper", 0.8 - 20 * jaw_m(FROM_REST), "stop short"),
        ("gripper", 2500 * jaw_m(FROM_REST), "stop short"),
    ],
)
def test_the_fingers_settle_the_sense_of_a_command_wherever_it_is_packed(tmp_path, command, name, fingers, basis):
    episode = {"action": joints(9, at2=command, at8=closed((5, 20))), STATE: joints(2, at1=fingers)}
    source = opened(write_signals(tmp_path, [episode], {STATE: ["elbow", name]}))
    assert events(source, "0") == HOLD
    assert basis in source.grippers[0].basis


def test_nameless_fingers_in_the_commands_own_place_settle_it(tmp_path):
    episode = {"action": joints(6, at5=40 * (1 - FROM_REST)), STATE: joints(6, at5=1000 * jaw_m(FROM_REST))}
    assert events(opened(write_signals(tmp_path, [episode])), "0") == HOLD


def test_a_command_settles_the_sense_of_the_fingers(tmp_path):
    episode = {"action.gripper_close": FROM_REST, "observation.gripper": 900 - 500 * FROM_REST}
    source = opened(write_signals(tmp_path, [episode]), grippers=[{"column": "observation.gripper"}])
    assert (events(source, "0"), source.guesses) == (HOLD, ())


def test_a_small_closing_on_a_wide_object_is_no_distance_that_could_overrule_a_preset(tmp_path):
    episode = {"action.gripper_position": PICK, f"{STATE}.gripper_position": 0.09 * PICK}
    episode[f"{STATE}.cartesian_position"] = joints(6)
    assert events(opened(write_signals(tmp_path, [episode], robot="franka")), "0") == HOLD


def two(first, second, width, at):
    return {"action": joints(width, **{f"at{at[0]}": first, f"at{at[1]}": second})}


def named(*names):
    return lambda a, b: ({"action": np.column_stack([a, b])}, {"action": list(names)})


PACKINGS = {
    **{
        f"{width} values, at {at}": lambda a, b, width=width, at=at: (two(a, b, width, at), None)
        for width, at in [(12, (5, 11)), (14, (6, 13)), (14, (12, 13)), (16, (14, 15)), (17, (6, 13)), (20, (9, 19))]
    },
    "a column of two": lambda a, b: ({"action.gripper": np.column_stack([a, b])}, None),
    "numbered columns": lambda a, b: ({"action.gripper_0": a, "action.gripper_1": b}, None),
    "an action each": lambda a, b: ({"action.left": joints(7, at6=a), "action.right": joints(7, at6=b)}, None),
    "numbered actions": lambda a, b: ({"action.ur_1": joints(7, at6=a), "action.ur_2": joints(7, at6=b)}, None),
    "one name twice": named("gripper", "gripper"),
    "lettered names": named("a_gripper.pos", "b_gripper.pos"),
    "main and second": named("main_gripper", "second_gripper"),
    "Robotiq's joints": named("left_finger_joint", "right_finger_joint"),
    "Franka's joints": named("panda_1_finger_joint1", "panda_2_finger_joint1"),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_both_arms_are_found_and_one_that_starts_work_late_keeps_its_name(tmp_path, packing):
    noise = np.random.default_rng(0).normal(0, 0.002, LENGTH)
    packed = [PACKINGS[packing](*arms) for arms in [*[(PICK, IDLE)] * 5, (PICK, LATER_PICK), (noise, LATER_PICK)]]
    source = opened(write_signals(tmp_path, [episode for episode, _ in packed], packed[0][1]))
    both = events_by_arm(source, "5")
    assert list(both.values()) == [HOLD, LATER_HOLD]
    assert events_by_arm(source, "0") | events_by_arm(source, "6") == both


@pytest.mark.parametrize(
    "arrays",
    [
        two(PICK, LATER_PICK, 14, (12, 13)),
        {"left_qpos": joints(7, at6=PICK), "right_qpos": joints(7, at6=LATER_PICK)},
        {"actions/panda-0": joints(8, at7=PICK), "actions/panda-1": joints(8, at7=LATER_PICK)},
    ],
)
def test_a_draft_has_both_arms(tmp_path, arrays):
    write_hdf5(tmp_path / "0.h5", arrays | {"rgb": IMAGES})
    assert list(events_by_arm(drafted(tmp_path), "0").values()) == [HOLD, LATER_HOLD]


def test_two_jaws_are_one_arm_and_a_speed_is_none(tmp_path):
    jaw = 0.04 * (1 - PICK)
    for number, table in enumerate([mirrored(jaw), np.column_stack([jaw, 10 * np.gradient(jaw)])]):
        source = opened(write_signals(tmp_path / str(number), [{"observation.gripper": table}]))
        assert events_by_arm(source, "0") == {"arm": HOLD}


def test_a_nameless_gripper_that_a_leader_arm_drives(tmp_path):
    gradual = np.convolve(np.pad(PICK, 4, "edge"), np.ones(9) / 9, "valid")
    source = opened(write_signals(tmp_path, [{"action": joints(6, at5=gradual)}]))
    assert events(source, "0") == [("grasp", 31), ("release", 61)]


def test_fingers_that_drift_under_an_idle_command_grasp_nothing(tmp_path):
    drifting = {"action.gripper": IDLE, "observation.gripper": 0.004 * PICK}
    assert events(opened(write_signals(tmp_path, [drifting])), "0") == []


@pytest.mark.parametrize("names", [None, {"action": [*"abcdef", "gripper"]}], ids=["nameless", "named"])
def test_an_episodes_events_are_the_same_alone_and_after_any_others(tmp_path, names):
    closings = {"idle": IDLE, "pick": PICK, "from rest": FROM_REST, "holding": closed((0, 40))}
    episodes = {name: {"action": joints(7, at6=closing)} for name, closing in closings.items()}
    alone = {name: events(opened(write_signals(tmp_path / name, [e], names)), "0") for name, e in episodes.items()}
    assert alone["pick"] == HOLD
    for before, episode in episodes.items():
        source = opened(write_signals(tmp_path / f"after {before}", [*[episode] * 5, *episodes.values()], names))
        assert {name: events(source, str(number)) for number, name in enumerate(episodes, start=5)} == alone


def test_a_real_arm_that_rests_closed_needs_no_preset(shared_data):
    known, unknown = (opened(shared_data / "robot/lerobot-v30-so101-novideo", preset=each) for each in (None, "none"))
    assert [events(unknown, each) for each in "0123"] == [events(known, each) for each in "0123"]
    assert events(unknown, "0") == [("grasp", 192), ("release", 271)]
