import json
import subprocess
import sys
from functools import cache
from pathlib import Path

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy.ndimage import binary_erosion

from groundmill.simulator.cameras import fixed_cameras, look_at
from groundmill.simulator.truth import DEMO_DATASET, EpisodeTruth, load_truth

DEMO_SEED = 3
FRONT, SIDE = fixed_cameras()
EPISODES = load_truth()
each_episode = pytest.mark.parametrize("truth", EPISODES, ids=lambda truth: truth.instruction)
each_camera = pytest.mark.parametrize("camera", [FRONT, SIDE])
masks = cache(EpisodeTruth.read_masks)


def dataset_file(template: str, truth: EpisodeTruth, **fields: str) -> Path:
    info = json.loads((DEMO_DATASET / "meta/info.json").read_text())
    return DEMO_DATASET / info[template].format(episode_chunk=0, episode_index=truth.episode_index, **fields)


def video(truth: EpisodeTruth, camera: str) -> list[np.ndarray]:
    with av.open(str(dataset_file("video_path", truth, video_key=camera))) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


@pytest.fixture
def pybullet() -> None:
    pytest.importorskip("pybullet")


def test_projection_follows_opencv() -> None:
    camera = look_at((0, 0, 0), (1, 0, 0), focal_px=100, width=41, height=21)
    xy_px, depth_m = camera.project(np.array([2.0, -0.2, 0.1]))  # ahead, to the right and above
    assert (*xy_px, depth_m) == pytest.approx((30, 5, 2))


@each_episode
@each_camera
def test_centres_project_into_their_masks(truth: EpisodeTruth, camera: str) -> None:
    assert len(truth.things) == 5
    for frame in (0, -1):
        for thing in truth.things:
            x, y = np.rint(truth.cameras[camera].project(truth.object_poses[thing.instance_id][frame, :3])[0])
            covered = frame == -1 and thing.instance_id in (truth.moved_id, truth.destination_id)
            expected = {truth.moved_id, truth.destination_id} if covered else {thing.instance_id}
            assert masks(truth, camera)[frame, int(y), int(x)] in expected, thing


@each_episode
@each_camera
def test_depth_on_the_table_gives_its_height(truth: EpisodeTruth, camera: str) -> None:
    table_id = next(key for key, instance in truth.instances.items() if instance.name == "table")
    points_m = truth.cameras[camera].back_project(truth.read_depth_mm(camera)[truth.grasp_frame] / 1000)
    errors_m = points_m[masks(truth, camera)[truth.grasp_frame] == table_id, 2] - truth.table_height_m
    assert np.abs(errors_m).max() < 0.0006
    assert abs(errors_m.mean()) < 0.0001  # half a pixel of misalignment gives 0.0005


@each_camera
def test_masks_line_up_with_the_video(camera: str) -> None:
    truth = EPISODES[0]
    frames = video(truth, camera)
    for frame in (0, truth.grasp_frame + 3, -1):  # the second is in mid-air, and so shows a slip in time too
        red, green, blue = np.moveaxis(frames[frame].astype(float), -1, 0)
        yellow = (green > 0.75 * red) & (blue < 0.45 * green)
        banana = masks(truth, camera)[frame] == truth.moved_id
        assert yellow[binary_erosion(banana, iterations=2)].mean() > 0.9
    plate = masks(truth, camera)[0] == truth.destination_id
    blue = frames[0][..., 2].astype(float)
    rim = plate & ~binary_erosion(plate)
    shifts = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]
    outside = ~plate & ~binary_erosion(~plate, border_value=1)
    contrast = [moved[rim].mean() - moved[outside].mean() for moved in (np.roll(blue, by, (0, 1)) for by in shifts)]
    assert np.argmax(contrast) == 0


@each_episode
def test_the_moved_thing_is_carried_to_its_destination(truth: EpisodeTruth) -> None:
    moved, destination = (truth.instances[key] for key in (truth.moved_id, truth.destination_id))
    assert truth.instruction.split()[2::3] == [moved.name, destination.name]
    path_m = truth.object_poses[truth.moved_id][:, :3]
    offset_m = path_m - truth.object_poses[truth.destination_id][:, :3]
    assert np.linalg.norm(offset_m[0, :2]) > 0.12
    assert np.linalg.norm(offset_m[-1, :2]) < 0.03
    assert 0.002 < path_m[-1, 2] - path_m[0, 2] < 0.02  # raised by the dish's floor
    held = slice(truth.grasp_frame, truth.release_frame)
    assert np.linalg.norm(path_m[held] - truth.end_effector_poses[held, :3], axis=1).max() < 0.015


@each_episode
def test_the_gripper_closes_at_the_grasp_and_opens_at_the_release(truth: EpisodeTruth) -> None:
    states = pq.read_table(dataset_file("data_path", truth))["observation.state"].to_pylist()
    opening_m = np.array(states)[:, -1]
    closed = np.flatnonzero(opening_m < (opening_m.min() + opening_m.max()) / 2)
    assert opening_m[[0, -1]] == pytest.approx(0.08, abs=0.001)
    assert (closed[0], closed[-1] + 1) == pytest.approx((truth.grasp_frame, truth.release_frame), abs=1)


def test_metadata_rows_and_videos_agree() -> None:
    info = json.loads((DEMO_DATASET / "meta/info.json").read_text())
    episodes = [json.loads(line) for line in (DEMO_DATASET / "meta/episodes.jsonl").read_text().splitlines()]
    tables = [pq.read_table(dataset_file("data_path", truth)) for truth in EPISODES]
    assert [index for table in tables for index in table["index"].to_pylist()] == list(range(info["total_frames"]))
    assert info["features"]["observation.state"]["names"][-1] == "gripper"
    for truth, episode, table in zip(EPISODES, episodes, tables, strict=True):
        assert episode["tasks"] == [truth.instruction]
        assert episode["length"] == len(table) == truth.num_frames
        assert set(info["features"]) == {*table.column_names, FRONT, SIDE}
        assert np.shape(video(truth, SIDE)) == (truth.num_frames, *info["features"][SIDE]["shape"])


def test_the_demo_stays_small() -> None:
    assert sum(path.stat().st_size for path in DEMO_DATASET.rglob("*") if path.is_file()) < 4_000_000


def test_truth_loads_without_pybullet() -> None:
    code = "import sys; sys.modules['pybullet'] = None; import groundmill.simulator.truth as t; t.load_truth()"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_folder_without_truth_is_refused(tmp_path: Path) -> None:
    with pytest.raises(FileNotFoundError, match="only simulated datasets"):
        load_truth(tmp_path)


@pytest.mark.usefixtures("pybullet")
def test_the_same_seed_writes_the_same_bytes_and_the_shipped_motion(tmp_path: Path) -> None:
    from groundmill.simulator.dataset import write_dataset

    contents = []
    for root in (tmp_path / "first", tmp_path / "second"):
        write_dataset(root, 1, DEMO_SEED, {FRONT: fixed_cameras(32, 24)[FRONT]})
        contents.append({path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()})
    assert contents[0] == contents[1]
    (fresh,) = load_truth(root)
    assert fresh.instances == EPISODES[0].instances
    for key, poses in fresh.object_poses.items():
        np.testing.assert_allclose(poses[:, :3], EPISODES[0].object_poses[key][:, :3], atol=0.01)
    with pytest.raises(FileExistsError, match="not an empty folder"):
        write_dataset(root, 1, DEMO_SEED)


@pytest.mark.usefixtures("pybullet")
def test_a_bowl_is_hollow_and_holds_what_is_dropped_in() -> None:
    from groundmill.simulator.layout import Placement
    from groundmill.simulator.world import World

    with World([Placement("bowl", "blue", 0.55, 0.0), Placement("orange", "orange", 0.55, 0.2)]) as world:
        bowl, orange = world.thing_ids
        assert not world.touching(orange, bowl)
        world.set_pose(orange, np.array([0.57, 0.0, 0.12, 0, 0, 0, 1]))
        world.step(1.5)
        assert world.touching(orange, bowl)
        assert 0.035 < world.pose(orange)[2] < 0.05  # on the floor: a solid bowl would hold it at 0.09


@pytest.mark.usefixtures("pybullet")
def test_stills_are_a_coco_set_whose_masks_lie_on_their_things(tmp_path: Path) -> None:
    from PIL import Image
    from pycocotools.coco import COCO

    subprocess.run([sys.executable, "-m", "groundmill.simulator", tmp_path, "--stills", "1", "--seed", "1"], check=True)
    coco = COCO(tmp_path / "instances.json")
    image = np.asarray(Image.open(tmp_path / "images" / coco.imgs[0]["file_name"]), dtype=int)
    (banana,) = coco.loadAnns(coco.getAnnIds(catIds=coco.getCatIds(["banana"]), iscrowd=False))
    red, green, blue = np.median(image[coco.annToMask(banana) > 0], axis=0)
    assert min(red, green) > 2 * blue
