import codecs
import json
import pickle

import av
import numpy as np
import pytest
from PIL import Image, ImageDraw

from groundmill.annotators.keyframes.from_actions import keyframes_of
from groundmill.errors import BadInput, Unreadable
from groundmill.settings.schema import DatasetSettings, KeyframeSettings
from groundmill.sources import open_source
from tests.support.lerobot_writer import SIZE, identify, picture
from tests.support.workspaces import WorkspaceDriver


def source_of(path, **settings):
    return pickle.loads(pickle.dumps(open_source(DatasetSettings(name="footage", path=str(path), **settings))))


def film(path, episode=0, camera=0, length=20, codec="libx264", images=None, turn=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=10, options={"g": "8", "bf": "2" if codec != "mjpeg" else "0"})
        stream.width, stream.height, stream.pix_fmt = *SIZE, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        if turn:
            stream.set_display_rotation(*turn)
        for image in images or [picture(episode, camera, frame) for frame in range(length)]:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    return path


def ball_at(x, size=(240, 200)):
    image = Image.new("RGB", size, (90, 110, 90))
    ImageDraw.Draw(image).circle((x, 60), 14, fill="red")
    return image


def ball_x(image):
    return round(np.nonzero(np.asarray(image)[..., 0] > 200)[1].mean())


def noise(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 255, (6, 8, 3), np.uint8)).resize((240, 200))


def save(folder, images):
    for name, image in images.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / name)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("café clip.MP4", "libx264"),
        ("a.mov", "libx264"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx-vp9"),
        ("a.avi", "mjpeg"),
        ("a.avi", "mpeg4"),
        ("a.avi", "libx264"),
    ],
)
def test_each_container_gives_the_right_frames(tmp_path, name, codec):
    film(tmp_path / "other.mp4")
    source = source_of(film(tmp_path / name, episode=3, codec=codec))
    (episode,) = source.episodes()
    recording = source.read(episode)
    assert (episode, recording.length, recording.fps) == (name.rpartition(".")[0], 20, 10)
    assert recording.timestamps_s == pytest.approx(np.arange(20) / 10)
    for frames in (range(20), [19, 9, 7]):
        assert {i: identify(p) for i, p in source.pictures(episode, "video", frames).items()} == {
            frame: (3, 0, frame) for frame in frames
        }


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (180, False), (270, False), (0, True), (90, True)])
def test_rotation_metadata_is_honoured(tmp_path, degrees, mirrored):
    shown = source_of(film(tmp_path / "a.mp4", turn=(degrees, mirrored))).pictures("a", "video", [5])[5]
    expected = picture(0, 0, 5).rotate(degrees, expand=True)
    expected = expected.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if mirrored else expected
    assert shown.size == expected.size
    assert np.abs(np.asarray(shown, float) - np.asarray(expected)).mean() < 3


def test_keyframes_are_where_the_image_changes(tmp_path):
    scenes = [noise(1 if 10 <= frame < 20 else 0).resize(SIZE) for frame in range(60)]
    source = source_of(film(tmp_path / "a.mp4", images=scenes))
    keyframes = keyframes_of(source, "a", source.read("a"), KeyframeSettings())
    (change,) = [each.frame_index for each in keyframes if each.reason == "motion"]
    assert 10 <= change < 20


@pytest.mark.parametrize(
    ("lengths", "expected"),
    [
        ({"e/front": 8, "e/Left_Wrist": 9}, {"e": ("Left_Wrist", "front")}),
        ({"cam0": 8, "cam1": 8}, {"episode": ("cam0", "cam1")}),
        ({"e/cam_table": 8, "e/cam_shelf": 8, "e/depth": 8}, {"e": ("cam_shelf", "cam_table")}),
        ({"ep1_top": 8, "ep1_wrist": 8, "ep2_top": 8, "ep2_wrist": 8}, dict.fromkeys(["ep1", "ep2"], ("top", "wrist"))),
        ({"front": 8, "wrist": 20}, {"front": ("front",), "wrist": ("wrist",)}),
        ({"turn_left": 8, "turn_right": 8}, dict.fromkeys(["turn_left", "turn_right"], ("video",))),
        ({"cam_high_1": 8, "cam_high_2": 8}, dict.fromkeys(["cam_high_1", "cam_high_2"], ("cam_high",))),
    ],
)
def test_videos_are_cameras_or_episodes(tmp_path, lengths, expected):
    for name, length in lengths.items():
        film(tmp_path / f"{name}.mp4", length=length)
    source = source_of(tmp_path)
    assert {episode: source.read(episode).cameras for episode in source.episodes()} == expected


def test_a_damaged_video_costs_its_own_camera_or_episode(tmp_path):
    film(tmp_path / "1/top.mp4", episode=1)
    (tmp_path / "1/wrist.mp4").write_bytes(film(tmp_path / "2.mp4").read_bytes()[:900])
    (tmp_path / "0.mp4").write_bytes(b"")
    source = source_of(tmp_path)
    assert source.episodes() == ["0", "1", "2"]
    with pytest.raises(Unreadable, match=r"0\.mp4 is truncated"):
        source.read("0")
    assert "1/wrist.mp4 is truncated" in source.read("1").missing_cameras["wrist"]
    assert identify(source.pictures("1", "top", [4])[4]) == (1, 0, 4)


def test_each_subtask_has_its_own_instruction(tmp_path):
    film(tmp_path / "e/top.mp4")
    film(tmp_path / "e/wrist.mp4", camera=1)
    (tmp_path / "task_instruction.json").write_bytes(codecs.BOM_UTF8 + '["tidy the café", "clean"]'.encode())
    spans = [("lift the cup", 2, 6), ("subtask2", 6, "12"), ("drop the cup", 12, 18)]
    subtasks = tmp_path / "e/annotated_keyframes.json"
    subtasks.write_text(json.dumps([{"anotation": t, "start_frame_id": a, "end_frame_id": b} for t, a, b in spans]))
    source = source_of(tmp_path, format="videos")
    recording, signature, fingerprint = source.read("e"), source.signature("e"), source.fingerprint("e")
    assert recording.subtask_starts == (2, 6, 12, 18)
    expected = ["tidy the café", "lift the cup", "tidy the café", "drop the cup", "tidy the café"]
    assert [recording.instructions[frame] for frame in (1, 5, 6, 12, 18)] == expected
    assert identify(source.pictures("e", "wrist", [12])[12]) == (0, 1, 12)
    subtasks.write_text("[]")
    assert source.signature("e") != signature
    assert source.fingerprint("e") != fingerprint
    subtasks.write_text('[{"start_frame_id": 1}]')
    with pytest.raises(Unreadable, match=r"annotated_keyframes\.json .*end_frame_id"):
        source.read("e")


def test_the_real_three_camera_episode(shared_data):
    source = source_of(shared_data / "robot/dualarm-3view-table-cleanup")
    assert (source.format, source.episodes()) == ("videos", ["episode_001"])
    recording = source.read("episode_001")
    assert (recording.length, recording.fps) == (1277, 30)
    assert recording.cameras == ("cam_high", "cam_left_wrist", "cam_right_wrist")
    assert recording.moving_cameras == {"cam_left_wrist", "cam_right_wrist"}
    starts = (8, 147, 211, 286, 370, 462, 495, 574, 603, 669, 724, 840, 910, 1003, 1110, 1178, 1263)
    assert recording.subtask_starts == starts
    assert set(recording.instructions) == {"clean the table"}  # its subtasks are only numbered
    assert source.pictures("episode_001", "cam_right_wrist", [147])[147].size == (640, 480)


def test_numbered_frames_are_one_episode_beside_photographs(tmp_path):
    save(tmp_path, {f"run é/f{frame}.PNG": ball_at(20 + 4 * frame) for frame in range(24)})
    save(tmp_path, {"run é/cover.jpg": noise(0), "a.jpg": noise(1), "a.png": noise(2), "face_mask.jpg": noise(3)})
    (tmp_path / "run é/f5.PNG").write_bytes(b"damaged")
    source = source_of(tmp_path)
    assert source.episodes() == ["a.jpg", "a.png", "face_mask", "run é", "run é/cover"]
    assert source.read("run é").length == 24
    images = source.pictures("run é", "image", [2, 5, 10])
    assert (ball_x(images[2]), ball_x(images[10])) == (28, 60)
    assert "f5.PNG is damaged" in str(images[5])
    assert "frames of one episode" in source.reader.notes[0]
    assert "separate photographs" in source.reader.notes[1]


@pytest.mark.parametrize(
    "images",
    [
        [noise(seed) for seed in range(12)],
        [ball_at(x) for x in np.random.default_rng(0).integers(20, 140, 30).tolist()],
        [ball_at(20 + 4 * frame, (240, 200 + frame)) for frame in range(12)],
        [noise(0) if frame == 41 else ball_at(20 + frame) for frame in range(100)],
    ],
    ids=["unrelated", "one tripod", "sizes differ", "a stray among frames"],
)
def test_no_photograph_is_taken_for_a_frame(tmp_path, images):
    save(tmp_path, {f"{number:03d}.jpg": image for number, image in enumerate(images)})
    assert source_of(tmp_path).episodes() == [f"{number:03d}" for number in range(len(images))]
    assert source_of(tmp_path, fps=5).episodes() == ["episode"]


def test_untidy_photographs_reach_the_lake_upright(tmp_path):
    turned = Image.Exif()
    turned[274] = 6
    grey = Image.fromarray(np.asarray(noise(1).convert("L"), np.uint16) * 257)
    save(tmp_path / "set", {"grey.png": grey, "palette.png": noise(2).convert("P"), "sub/a.webp": noise(3)})
    noise(0).save(tmp_path / "set/phone.JPG", exif=turned)
    mill = WorkspaceDriver(tmp_path / "mill", tmp_path / "set")
    mill.annotate_in_process()
    assert mill.sql("SELECT episode, width, height FROM frames ORDER BY episode") == [
        ("grey", 240, 200),
        ("palette", 240, 200),
        ("phone", 200, 240),
        ("sub/a", 240, 200),
    ]


@pytest.mark.parametrize("folder", ["labelled/coco-val/images", "benchmarks/roboafford/images"])
def test_real_numbered_photographs_stay_apart(shared_data, folder):
    assert source_of(shared_data / folder).episodes() == sorted(path.stem for path in (shared_data / folder).iterdir())


@pytest.mark.parametrize(
    ("folder", "named", "count", "marker"),
    [
        ("labelled/arc2017-tote", "data.npz", 1, "rgb"),
        ("labelled/cleargrasp-real", "depth-img.exr", 8, "-rgb-"),
        ("labelled/ocid-frame", "example_mask", 1, "_rgb_"),
        ("labelled/robospatial-example", "example_input.json", 1, "example_image"),
        ("benchmarks/roboafford", "annotations_absxy.json", 100, "images/"),
    ],
)
def test_labels_that_nobody_reads_are_refused_or_ignored(shared_data, folder, named, count, marker):
    with pytest.raises(BadInput, match=f"{named}.*--ignore-labels"):
        source_of(shared_data / folder)
    episodes = source_of(shared_data / folder, ignore_labels=True).episodes()
    assert len(episodes) == count
    assert all(marker in episode for episode in episodes)
