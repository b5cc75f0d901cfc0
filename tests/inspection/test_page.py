import base64
import io

import numpy as np
import pytest
from PIL import Image
from ruamel.yaml import YAML

from tests.support.commands import run_in_process
from tests.support.gripper_recordings import FROM_REST, LATER_PICK, LENGTH, PICK, joints, write_pick
from tests.support.layout_checks import opened
from tests.support.layout_writers import write_hdf5, write_text
from tests.support.lerobot_writer import CAMERAS, GRASP, RELEASE, identify, picture, write_lerobot
from tests.support.lerobot_writer import LENGTH as FRAMES

MARKUP = """<script>document.title = "ran"</script> <image> '"; {{ 7 * 7 }}"""


def open_page(page, folder, dataset, *options, status=0):
    path, requests = folder / "page.html", []
    done = run_in_process(["inspect", dataset, "--report", path, *options], folder, {})
    assert done.returncode == status and f"Report: {path}" in done.stdout, done.stderr
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]


def images_in(page, selector):
    urls = page.eval_on_selector_all(f"{selector} img", "images => images.filter(i => i.naturalWidth).map(i => i.src)")
    return [Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))) for url in urls]


def overrides(page):
    rows = page.eval_on_selector_all("#guesses tr", "rows => rows.map(r => [...r.cells].map(c => c.innerText))")
    return [(subject, override) for subject, _, _, override in rows[1:]]


def test_each_camera_is_shown_at_each_event_under_the_curve_and_users_text_stays_text(page, tmp_path):
    root = write_lerobot(tmp_path / "<b>discs", episodes=3, cameras=CAMERAS, tasks=(MARKUP, "lift the bowl"))
    (root / "data/chunk-000/episode_000002.parquet").unlink()
    (root / f"videos/chunk-000/{CAMERAS[1]}/episode_000001.mp4").unlink()
    open_page(page, tmp_path, root)
    assert page.title().startswith("Dataset <b>discs") and MARKUP in page.inner_text("#episodes")
    for kind, frame in (("grasp", GRASP), ("release", RELEASE)):
        shown = [identify(each) for each in images_in(page, f".moment.{kind}")]
        assert shown == [(0, 0, frame), (0, 1, frame), (1, 0, frame)]
        curve, mark = (page.locator(each).first.bounding_box() for each in ("polyline", f".{kind} line"))
        assert (mark["x"] - curve["x"]) / curve["width"] == pytest.approx(frame / (FRAMES - 1), abs=0.01)
    heights = page.locator("polyline").first.evaluate("line => [...line.points].map(point => point.y)")
    assert heights[GRASP - 1] == heights[RELEASE] < heights[GRASP]  # open is at the top
    problems = page.inner_text("#problems")
    assert f"Camera {CAMERAS[1]} is missing" in problems and "episode_000002.parquet" in problems


def test_every_guess_comes_with_a_setting_that_changes_it(page, tmp_path):
    images = np.random.default_rng(0).integers(0, 255, (1, 32, 32, 3), np.uint8).repeat(LENGTH, axis=0)
    arrays = {"action": joints(14, at6=PICK, at13=LATER_PICK), "top": images}
    arrays |= {
        "depth": np.full(images.shape[:3], 1500, np.uint16),
        "pose": np.tile([0, 0, 1, 0, 0, 0, 1.0], (LENGTH, 1)),
    }
    dataset = write_hdf5(tmp_path / "data/0.h5", arrays).parent
    open_page(page, tmp_path, dataset)
    shown, source = overrides(page), opened(dataset)
    for setting in ("fps", "bgr_cameras", "moving_cameras", "depth_unit_m", "wrist_to_fingers_m", "instruction"):
        assert any(f"{setting}:" in override for _, override in shown), setting
    assert "quaternion_xyzw" in page.text_content("#guesses pre")
    assert "depth 1.5 to 1.5 m" in page.inner_text("#episodes")
    for subject, override in shown:
        if subject.startswith(("Gripper", "Camera")):
            assert opened(dataset, **YAML(typ="safe").load(override)).identity != source.identity, override
    turned = opened(dataset, **YAML(typ="safe").load(dict(shown)["Gripper right"]))
    assert [each.high_means_open for each in turned.grippers] == [False, True]


def test_a_video_that_contradicts_the_polarity_is_flagged(page, tmp_path):
    for number in range(2):
        write_pick(tmp_path / f"data/{number}.h5", FROM_REST)
    open_page(page, tmp_path, tmp_path / "data", "--high-means", "open")
    assert "high is read as open, but looks closed" in page.inner_text(".notice")


def test_a_labelled_set_is_shown_with_its_boxes(page, tmp_path):
    (tmp_path / "data").mkdir()
    picture(0, 0, 0).save(tmp_path / "data/a.png")
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": 192, "height": 128}],
        "categories": [{"id": 1, "name": "cup"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [75, 60, 45, 45]}],
    }
    write_text(tmp_path / "data/instances.json", document)
    open_page(page, tmp_path, tmp_path / "data")
    (image,) = images_in(page, "#episodes")
    red, green, _ = image.getpixel((round(75 * 512 / 192), round(90 * 512 / 192)))
    assert green > red + 60


def test_where_the_page_goes(tmp_path):
    dataset = write_pick(tmp_path / "picks/0.h5", PICK)
    for given, written in (([], "reports/inspect-picks.html"), (["out"], "out/inspect-picks.html")):
        assert run_in_process(["inspect", "--report", dataset.parent, *given], tmp_path, {}).returncode == 0
        assert (tmp_path / written).is_file()
    before = dataset.read_bytes()
    for arguments, cause in ((["--report", dataset], "not a page"), (["page.html"], "add --report")):
        refused = run_in_process(["inspect", dataset.parent, *arguments], tmp_path, {})
        assert refused.returncode == 2 and cause in refused.stderr
    assert dataset.read_bytes() == before
