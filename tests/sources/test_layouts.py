"""Known, drafted and described layouts, on files written with each format's own library."""

import json
import shutil
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from ruamel.yaml import YAML

from groundmill.annotators.keyframes.gripper_events import gripper_events
from groundmill.errors import BadInput, Unreadable
from groundmill.settings.layout import Layout
from groundmill.settings.yaml_files import validate
from tests.support import layout_writers as write
from tests.support.layout_checks import drafted, events, is_claimed, opened
from tests.support.layout_writers import GRASP, IS_OPEN, LENGTH, QUARTER_TURN_XYZW, RELEASE
from tests.support.lerobot_writer import COLOURS, identify, picture

EVENTS = [("grasp", GRASP), ("release", RELEASE)]


def seen(source, episode, camera, frame=7):
    return identify(source.pictures(episode, camera, [frame])[frame])


@pytest.mark.parametrize("storage", ["raw", "padded", "strings"])
def test_aloha_has_the_right_frames_colours_and_arm(tmp_path, storage):
    write.write_aloha(tmp_path / "café au lait/episode_10.HDF5", 2, storage)
    write.write_aloha(tmp_path / "café au lait/episode_9.hdf5", 1, storage, cameras=["cam_high"])
    source = opened(tmp_path)
    first, second = source.episodes()
    assert (source.format, first, second) == ("hdf5-aloha", "café au lait/episode_9", "café au lait/episode_10")
    assert seen(source, second, "cam_left_wrist") == (2, 1, 7)
    assert np.allclose(source.pictures(second, "cam_high", [0])[0].getpixel((95, 50)), COLOURS["cup"], atol=25)
    assert events(source, first) == EVENTS
    assert {event.arm for event in gripper_events(source.read(first))} == {"right"}
    assert list(source.read(first).missing_cameras) == ["cam_left_wrist"]


@pytest.mark.parametrize("family", ["libero", "robomimic"])
def test_demos_are_in_numeric_order_and_upright(tmp_path, family):
    path = write.write_demos(tmp_path / "task.hdf5", [10, 2], libero=family == "libero")
    source = opened(path)
    recording = source.read("task/demo_10")
    assert (source.format, source.episodes()) == (f"hdf5-{family}", ["task/demo_2", "task/demo_10"])
    assert [seen(source, "task/demo_10", camera) for camera in recording.cameras] == [(10, 0, 7)]
    assert (recording.instruction, recording.fps) == (
        ("put the bowl on the plate", 20) if family == "libero" else ("", 25)
    )
    assert events(source, "task/demo_2") == EVENTS
    (poses,) = recording.poses.values()
    assert np.allclose(poses, [1, 2, 3, *QUARTER_TURN_XYZW])
    before = source.fingerprint("task/demo_2")
    write.write_demos(path, [0], libero=family == "libero")
    assert opened(path).fingerprint("task/demo_2") == before != source.fingerprint("task/demo_10")


def test_umi_is_read_from_a_zip_of_jpeg_xl(tmp_path):
    codecs = pytest.importorskip("imagecodecs.numcodecs")
    codecs.register_codecs(["imagecodecs_jpegxl"], verbose=False)
    arrays = {
        "camera0_rgb": [write.frames(0), write.frames(1)],
        "robot0_eef_pos": [write.each_frame([1, 2, 3])] * 2,
        "robot0_eef_rot_axis_angle": [write.each_frame([0, 0, np.pi / 2])] * 2,
        "robot0_gripper_width": [IS_OPEN[:, None] * 0.08] * 2,
    }
    source = opened(write.write_zarr(tmp_path / "cup.zarr.zip", arrays, compressors=codecs.Jpegxl(effort=1)))
    recording = source.read("cup/1")
    assert (source.format, source.episodes()) == ("zarr-umi", ["cup/0", "cup/1"])
    assert seen(source, "cup/1", "camera0_rgb") == (1, 0, 7)
    assert (events(source, "cup/1"), recording.moving_cameras) == (EVENTS, {"camera0_rgb"})
    assert np.allclose(recording.poses["robot0"], [1, 2, 3, *QUARTER_TURN_XYZW])
    assert source.fingerprint("cup/0") != source.fingerprint("cup/1")


@pytest.mark.parametrize(("version", "options"), [(2, {}), (3, {}), (3, {"shards": (8, 128, 192, 3)})])
def test_diffusion_policy_is_read_from_its_own_folder_or_from_above(tmp_path, version, options):
    pytest.importorskip("zarr")
    arrays = {"img": [write.frames(n).astype(np.float32) for n in (0, 1)], "action": [write.actions(2)] * 2}
    path = write.write_zarr(tmp_path / "push [t].zarr", arrays, version, **options)
    inside, above = opened(path), opened(tmp_path)
    assert (inside.format, inside.episodes()) == ("zarr-diffusion-policy", ["0", "1"])
    assert seen(inside, "1", "img") == seen(above, "push [t]/1", "img") == (1, 0, 7)
    assert inside.fingerprint("1") == above.fingerprint("push [t]/1") != inside.fingerprint("0")
    assert inside.signature("0") != inside.signature("1")


def test_videos_beside_a_replay_buffer_are_matched_by_time(tmp_path):
    pytest.importorskip("zarr")
    times = [1.7e9 + np.arange(LENGTH) / 5] * 2
    write.write_zarr(tmp_path / "replay_buffer.zarr", {"action": [write.actions(6)] * 2, "timestamp": times})
    for episode in (0, 1):
        write.write_clip(tmp_path / f"videos/{episode}/1.mp4", episode, length=2 * LENGTH)
    assert seen(opened(tmp_path), "replay_buffer/1", "camera_1") == (1, 0, 14)


def test_videos_with_an_npz_each_are_drafted(tmp_path):
    for split, episode in (("train", 0), ("train", 1), ("val", 2)):
        for camera in (0, 1):  # camera 1 of episode 0 is no video of episode 1
            write.write_clip(tmp_path / f"videos/{split}/{episode}/{camera}.mp4", episode, camera)
        (tmp_path / "logs" / split).mkdir(parents=True, exist_ok=True)
        np.savez(tmp_path / f"logs/{split}/{episode}.npz", actions=write.actions()[:-1], task=f"job {episode}")
    (tmp_path / "videos/val/2/0.mp4").rename(tmp_path / "videos/val/2/0.MP4")
    source = drafted(tmp_path)
    assert (source.format, source.episodes()) == ("video-npz", ["logs/train/0", "logs/train/1", "logs/val/2"])
    for number, episode in enumerate(source.episodes()):
        recording = source.read(episode)
        assert (recording.length, recording.instruction, recording.missing_cameras) == (LENGTH, f"job {number}", {})
        assert [seen(source, episode, camera, 19) for camera in recording.cameras] == [(number, 0, 19), (number, 1, 19)]
        assert events(source, episode) == EVENTS


def test_a_folder_for_each_episode_is_drafted(tmp_path):
    for episode, task in enumerate(["pick it up", " "]):
        folder = tmp_path / f"run {episode}"
        steps = [{"time_ms": 5000 + 50 * n, "gripper_width": IS_OPEN[n], "joints": [n, 0]} for n in range(LENGTH)]
        write.write_text(folder / "log.json", {"instruction": task, "steps": steps})
        for name in ("rgb", "depth"):
            (folder / name).mkdir()
        for frame in range(LENGTH):
            picture(episode, 0, frame).save(folder / f"rgb/frame_{frame + 1}.PNG")
            Image.fromarray(np.full((128, 192), 1000 + frame, np.uint16)).save(folder / f"depth/{frame + 1}.png")
    source = drafted(tmp_path)
    assert [source.read(episode).instruction for episode in source.episodes()] == ["pick it up", ""]
    assert (seen(source, "run 1/log", "rgb"), source.read("run 1/log").fps) == ((1, 0, 7), 20)
    assert source.picture_path("run 1/log", "rgb", 7) == "run 1/rgb/frame_8.PNG"
    assert np.allclose(source.geometry("run 1/log", "rgb", 7).depth_m, 1.007)
    assert events(source, "run 0/log") == EVENTS


def test_a_video_and_a_json_of_one_name_are_drafted(tmp_path):
    for number, name in enumerate(["pick: cup", "wipe [fast]"]):
        write.write_clip(tmp_path / f"{name}.mp4", number)
        write.write_text(tmp_path / f"{name}.json", {"prompt": name, "action": write.actions().tolist()})
    source = drafted(tmp_path)
    assert [seen(source, episode, "camera") for episode in source.episodes()] == [(0, 0, 7), (1, 0, 7)]


def test_a_parquet_file_of_many_episodes_is_drafted(tmp_path):
    cells = [{"bytes": write.encoded(frame), "path": None} for n in (3, 4) for frame in write.frames(n)]
    columns = {
        "episode": np.repeat([3, 4], LENGTH),
        "front": cells,
        "action": write.actions().tolist() * 2,
        "task": (["reach"] * 10 + ["lift"] * 10) * 2,
    }
    pq.write_table(pa.table(columns), tmp_path / "all.parquet", row_group_size=7)
    source = drafted(tmp_path)
    assert (source.episodes(), seen(source, "all/4", "front")) == (["all/3", "all/4"], (4, 0, 7))
    assert (events(source, "all/4"), source.read("all/4").subtask_starts) == (EVENTS, (10,))


def test_a_layout_beside_the_files_is_followed_and_its_mistakes_are_named(tmp_path):
    turn = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]], float)
    tcp = write.each_frame([1, 2, 3, *np.roll(QUARTER_TURN_XYZW, 1)])
    depth = np.full((LENGTH, 128, 192), 500, np.uint16)
    arrays = {"px": np.moveaxis(write.frames(5), 3, 1), "z": depth, "jaw": 1 - IS_OPEN, "tcp": tcp, "T": turn}
    write.write_hdf5(tmp_path / "runs/007.h5", arrays)
    write.write_text(tmp_path / "tasks.csv", 'run,text\n3,other\n007,"pour the thé, slowly"\n')
    write.write_text(tmp_path / "rig.json", {"front": {"K": [100, 110, 96, 64]}})
    write.write_text(
        tmp_path / "groundmill-layout.yaml",
        """
        layout:
          episodes: runs/{run}.h5
          cameras:
            front: {pictures: px, depth: z, depth_unit_m: 0.002, intrinsics: "rig.json:front/K", camera_to_world: T}
          signals: [jaw, speed]
          instruction: tasks.csv:text[run={run}]
          poses: {arm: {position: "tcp[0:3]", quaternion_wxyz: "tcp[3:7]"}}
        grippers: [{column: jaw, high_means_open: false}]
        """,
    )
    source = opened(tmp_path)
    recording, geometry = source.read("runs/007"), source.geometry("runs/007", "front", 7)
    assert (seen(source, "runs/007", "front"), events(source, "runs/007")) == ((5, 0, 7), EVENTS)
    assert recording.instruction == "pour the thé, slowly"
    assert np.allclose(recording.poses["arm"], [1, 2, 3, *QUARTER_TURN_XYZW])
    assert np.allclose(geometry.depth_m, 1) and np.allclose(geometry.world_to_camera @ turn, np.eye(4))
    assert geometry.intrinsics.tolist() == [[100, 0, 96], [0, 110, 64], [0, 0, 1]]
    (note,) = source.reader.notes
    assert "signal speed" in note and "jaw" in note
    assert opened(tmp_path, instruction="mine").read("runs/007").instruction == "mine"


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ({"camera": {"a": "b"}}, "Did you mean 'cameras'"),
        ({"cameras": {"a": "{run}.mp4"}}, "does not name"),
        ({"groups": "a*", "episode_ends": "b"}, "only one"),
        ({"poses": {"arm": {"position": "a"}}}, "axis_angle"),
        ({"fps": 0}, "above 0"),
    ],
)
def test_a_wrong_layout_is_refused(layout, message):
    with pytest.raises(BadInput, match=message):
        validate(Layout, {"episodes": "*.h5", **layout}, "the layout")


def test_a_damaged_file_costs_one_episode(tmp_path):
    write.write_demos(tmp_path / "b.hdf5", [0], libero=True)
    (tmp_path / "a.hdf5").write_bytes((tmp_path / "b.hdf5").read_bytes()[:5000])
    source = opened(tmp_path)
    assert source.episodes() == ["a", "b/demo_0"] and source.signature("a")
    with pytest.raises(Unreadable, match=r"a\.hdf5 is damaged"):
        source.read("a")
    (tmp_path / "b.hdf5").unlink()
    with pytest.raises(BadInput, match=r"a\.hdf5 is damaged"):
        opened(tmp_path)


def test_text_that_is_not_utf8_is_named_as_the_cause(tmp_path):
    for folder in ("logs", "table"):
        write.write_clip(tmp_path / folder / "0.mp4", 0)
    log = json.dumps({"prompt": "café", "action": write.actions().tolist()}, ensure_ascii=False)
    (tmp_path / "logs/0.json").write_text(log, "cp1252")
    with pytest.raises(BadInput, match=r"0\.json is not UTF-8"):
        opened(tmp_path / "logs")
    np.savez(tmp_path / "table/0.npz", action=write.actions())
    (tmp_path / "table/tasks.csv").write_text("episode,instruction\n0,café\n", "cp1252")
    assert "tasks.csv is not UTF-8" in opened(tmp_path / "table").reader.notes[-1]
    with h5py.File(path := write.write_aloha(tmp_path / "0.hdf5", 0), "a") as file:
        file.attrs.create("instruction", "café".encode("cp1252"), dtype=h5py.string_dtype())
    with pytest.raises(Unreadable, match="not UTF-8"):
        opened(path).read("0")


def test_a_video_at_another_rate_is_not_matched_by_guesswork(tmp_path):
    write.write_clip(tmp_path / "0.mp4", 0, length=3 * LENGTH)
    np.savez(tmp_path / "0.npz", action=write.actions())
    assert "has 60 frames for 20 rows" in opened(tmp_path).read("0").missing_cameras["camera"]


def test_nothing_is_read_from_outside_the_dataset(tmp_path):
    outside = str(write.write_hdf5(tmp_path / "outside.h5", {"group/px": write.frames(1)}))
    write.write_clip(tmp_path / "outside.mp4", 1)
    links = {"far": h5py.ExternalLink(outside, "group"), "soft": h5py.SoftLink("/far/px"), "own": h5py.SoftLink("px")}
    path = write.write_hdf5(tmp_path / "set/0.h5", {"px": write.frames(2), **links})
    with h5py.File(path, "a") as file:
        virtual = h5py.VirtualLayout(file["px"].shape, np.uint8)
        virtual[:] = h5py.VirtualSource(outside, "group/px", file["px"].shape)
        file.create_virtual_dataset("virtual", virtual)
        file.create_dataset("raw", file["px"].shape, np.uint8, external=[(outside, 0, h5py.h5f.UNLIMITED)])
    escapes = ["far/px", "soft", "virtual", "raw", "../outside.mp4", "../outside.h5:group/px", "../", f"{tmp_path}/"]
    source = opened(path.parent, layout={"episodes": "*.h5", "cameras": ["own", *escapes]})
    missing = source.read("0").missing_cameras
    assert list(missing) == escapes and all("not followed" in why or "outside" in why for why in missing.values())
    assert seen(source, "0", "own") == (2, 0, 7)


def test_no_pickle_is_loaded(tmp_path):
    np.savez(tmp_path / "0.npz", image=write.frames(0), extra=np.array([{}] * LENGTH))
    source = opened(tmp_path, layout={"episodes": "*.npz", "cameras": ["image", "extra"]})
    assert "is a pickle" in source.read("0").missing_cameras["extra"]
    pytest.importorskip("zarr")
    path = write.write_zarr(tmp_path / "a.zarr", {"img": [write.frames(0)], "action": [write.actions()]})
    metadata = path / "data/img/.zarray"
    metadata.write_text(json.dumps(json.loads(metadata.read_text()) | {"filters": [{"id": "pickle"}]}))
    source = opened(path, layout={"episodes": ".", "cameras": {"img": "data/img"}, "signals": ["data/action"]})
    assert "codec pickle" in source.read(".").missing_cameras["img"]


def test_oversize_arrays_are_refused_by_their_shapes(tmp_path):
    for name, length, side in (("long", 10**10, 32), ("wide", LENGTH, 100_000)):
        with h5py.File(tmp_path / f"{name}.h5", "w") as file:
            file.create_dataset("action", (length, 7), "f4", chunks=(1, 7))
            file.create_dataset("image", (length, side, side, 3), "u1", chunks=(1, 32, 32, 3))
    source = opened(tmp_path)
    assert "pixels an image" in source.read("wide").missing_cameras["image"]
    with pytest.raises(Unreadable, match="over the limit"):
        source.read("long")


def test_footage_labels_and_a_lake_are_left_to_others(tmp_path):
    write.write_clip(tmp_path / "clips/0.mp4", 0)
    write.write_text(tmp_path / "clips/0.json", {"instruction": "wave", "tags": [1, 2, 3]})
    write.write_text(tmp_path / "photos/labels.csv", "id,label,fraction\n0,4,0.5\n1,5,0.2\n")
    for number in range(2):
        picture(0, 0, number).save(tmp_path / f"photos/{number}.png")
    pq.write_table(
        pa.table({"image": [write.encoded(write.frames(0)[0])] * 2, "label": [0, 1]}), tmp_path / "a.parquet"
    )
    write.write_aloha(tmp_path / "elsewhere/0.hdf5", 0)
    shutil.move(tmp_path / "elsewhere", tmp_path / "lake")
    assert not any(map(is_claimed, (tmp_path, tmp_path / "clips", tmp_path / "photos")))


def test_the_documented_example_works(tmp_path):
    page = (Path(__file__).parents[2] / "docs/guides/recordings.md").read_text()
    (settings,) = YAML(typ="safe").load(page.split("```yaml")[1].split("```")[0])["datasets"]
    arrays = {"command": write.actions(), "tcp": write.each_frame([1, 2, 3, *QUARTER_TURN_XYZW])}
    arrays["stamp"] = 1_700_000_000 * 10**9 + np.arange(LENGTH) * 10**8
    arrays["wrist_jpeg"] = np.array([write.encoded(frame) for frame in write.frames(3, 1)])
    write.write_hdf5(tmp_path / "logs/monday/007.h5", arrays)
    write.write_clip(tmp_path / "videos/monday/007_front.mp4", 3)
    write.write_text(tmp_path / "tasks.csv", "run,text\n007,stack the cups\n")
    source, episode = opened(tmp_path, layout=settings["layout"], grippers=settings["grippers"]), "logs/monday/007"
    assert [seen(source, episode, camera) for camera in ("front", "wrist")] == [(3, 0, 7), (3, 1, 7)]
    assert (source.read(episode).instruction, source.read(episode).fps) == ("stack the cups", 10)
    assert (events(source, episode), source.reader.notes) == (EVENTS, [])
