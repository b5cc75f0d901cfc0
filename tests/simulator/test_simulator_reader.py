"""The shipped simulated dataset, read as a labelled set."""

import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage

from groundmill.errors import BadInput, Unreadable
from groundmill.imaging import masks
from groundmill.simulator.objects import THING_COLOURS
from groundmill.simulator.truth import DEMO_DATASET, load_truth
from tests.support.labelled_sets import imported, opened
from tests.support.reader_checks import camera_points
from tests.support.workspaces import WorkspaceDriver

FRONT = "observation.images.front"


@pytest.fixture(scope="module")
def labels():
    """The apple goes in the bowl, past a bottle and a cup."""
    return imported(pickle.loads(pickle.dumps(opened(DEMO_DATASET, format="simulator"))), "1")


def named(labels, frame, name):
    (found,) = [each for each in labels.objects if (each.frame_id, each.label) == (frame.frame_id, name)]
    return found


def front(labels, reason):
    return next(frame for frame in labels.frames if (frame.camera, frame.reason) == (FRONT, reason))


def world_points(frame, rle):
    to_world = np.linalg.inv(np.reshape(frame.world_to_camera, (4, 4)))
    return camera_points(frame, masks.decode(rle)) @ to_world[:3, :3].T + to_world[:3, 3]


def test_it_is_a_recording_unless_asked_and_needs_no_pybullet(tmp_path):
    assert opened(DEMO_DATASET).format == "lerobot-v2.1"
    with pytest.raises(BadInput, match="not made by the simulator"):
        opened(tmp_path, format="simulator")
    script = "import sys; sys.modules['pybullet'] = None; import groundmill.simulator.reader"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_each_image_shows_the_instant_that_its_masks_do(labels):
    instants = [(0, "start"), (12, "grasp"), (20, "middle"), (29, "release"), (37, "end")]
    assert [(frame.frame_index, frame.reason) for frame in labels.frames] == sorted(instants * 2)
    for frame in labels.frames:
        apple = named(labels, frame, "apple")
        red, green, _ = np.asarray(frame.decode_image(), int)[masks.decode(apple.mask)].T
        assert apple.attributes == ("red",) and (red > 1.8 * green).mean() > 0.8
        assert frame.instruction == "put the apple in the bowl"
        assert frame.timestamp_s == pytest.approx(frame.frame_index / 10)


def test_depth_and_calibration_have_pixel_centres_at_whole_coordinates(labels):
    for frame in labels.frames[:2]:
        heights_m = world_points(frame, named(labels, frame, "table").mask)[:, 2]
        assert abs(heights_m.mean()) < 1e-4  # half a pixel would make it 5e-4


def test_a_barely_visible_cup_leaves_only_its_own_name_unknown(labels):
    def coverage(reason):
        rows = [row for row in labels.coverage if row.frame_id == front(labels, reason).frame_id]
        return {name: row.state for row in rows for name in row.names}

    expected = dict.fromkeys(THING_COLOURS, "complete") | {"orange": "absent", "plate": "absent"}
    assert coverage("start") == expected
    assert coverage("grasp") == {name: state for name, state in expected.items() if name != "cup"}
    assert not any(named(labels, front(labels, "grasp"), name).kept for name in ("cup", "handle"))


def test_handles_and_caps_are_where_they_should_be(labels):
    truth = load_truth()[1]
    cup_m = truth.object_poses[next(each.instance_id for each in truth.things if each.name == "cup")][0, :2]
    for frame in labels.frames[:2]:
        cup, handle, bottle, cap = (named(labels, frame, name) for name in ("cup", "handle", "bottle", "cap"))
        assert (handle.kind, handle.parent_id, cap.parent_id) == ("part", cup.object_id, bottle.object_id)
        body = masks.encode(masks.decode(cup.mask) & ~masks.decode(handle.mask))
        assert np.linalg.norm(world_points(frame, body)[:, :2] - cup_m, axis=1).max() < 0.044
        assert np.linalg.norm(world_points(frame, handle.mask)[:, :2] - cup_m, axis=1).min() > 0.036
        assert world_points(frame, cap.mask)[:, 2].min() == pytest.approx(0.146, abs=0.003)


def test_roles_tracks_and_the_resting_place(labels):
    names = {each.object_id: each.label for each in labels.objects}
    assert {(row.role, names[row.object_id]) for row in labels.roles} == {("moved", "apple"), ("destination", "bowl")}
    tracks = {(row.track_id, names[row.object_id]) for row in labels.tracks}
    assert len(tracks) == len(dict(tracks)) == len({name for _, name in tracks}) == 8
    rests = {row.frame_id: row.rest for row in labels.roles if row.rest}
    assert rests.keys() == {frame.frame_id for frame in labels.frames[:2]}
    assert rests[front(labels, "start").frame_id] == named(labels, front(labels, "end"), "apple").mask


def test_contact_is_beside_the_fingers_and_on_the_arms_path(labels):
    held = [frame for frame in labels.frames if frame.reason in ("grasp", "middle")]
    assert [(each.kind, each.frame_index) for each in labels.gripper_events] == [("grasp", 12), ("release", 29)]
    for frame, contact in zip(held, labels.contacts, strict=True):
        arm, apple = named(labels, frame, "robot arm"), named(labels, frame, "apple")
        assert (arm.kind, contact.hand_id, contact.object_id) == ("robot", arm.object_id, apple.object_id)
        assert masks.share_inside(contact.region, apple.mask) == 1
        assert masks.area_px(contact.region) < 0.4 * masks.area_px(apple.mask)
        assert ndimage.distance_transform_edt(~masks.decode(arm.mask))[masks.decode(contact.region)].max() < 20
        offsets_m = world_points(frame, contact.region) - labels.arm_paths[0].poses[frame.frame_index][:3]
        assert (np.abs(offsets_m[:, 1]) > 0.02).all() and (np.linalg.norm(offsets_m, axis=1) < 0.05).all()


def test_it_reaches_the_lake_and_damaged_truth_costs_one_episode(tmp_path):
    copy = shutil.copytree(DEMO_DATASET, tmp_path / "copy")
    (copy / f"truth/episode_000001/{FRONT}.npz").write_bytes(b"PK")
    with pytest.raises(Unreadable, match=r"front\.npz is damaged"):
        imported(opened(copy, format="simulator"), "1")
    mill = WorkspaceDriver(tmp_path / "mill", datasets=[{"name": "truth", "path": str(copy), "format": "simulator"}])
    mill.annotate_in_process()
    counts = {"frames": 10, "roles": 20, "contacts": 4, "gripper_events": 2, "arm_paths": 1}
    assert {table: mill.sql(f"select count(*) from {table}")[0][0] for table in counts} == counts
