import base64
import io
import re
from collections import Counter

import numpy as np
from PIL import Image

from tests.support.coco_sets import write_scattered
from tests.support.lerobot_writer import LAYOUTS, SIZE, write_lerobot
from tests.support.releases import build
from tests.support.workspaces import WorkspaceDriver

MARKUP = """<script>document.title = "ran"</script> <image> '"; {{ 7 * 7 }}"""


def open_report(page, tmp_path, **settings):
    root = write_lerobot(tmp_path / "discs", tasks=(f"lift the banana, {MARKUP}", "lift the bowl"))
    mill = WorkspaceDriver(tmp_path / "workspace", datasets=[{"name": "<b>discs</b>", "path": str(root)}], **settings)
    mill.annotate_in_process()
    report = build(mill) / "report.html"
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(report.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]


def test_the_report_stands_alone_and_keeps_users_text_as_text(page, tmp_path):
    open_report(page, tmp_path)
    assert page.title().startswith("Release r")
    assert "<b>discs</b>" in page.inner_text("#counts")
    assert MARKUP in page.inner_text("#labels")
    assert "several_match" in page.inner_text("#funnel")
    assert page.evaluate("[...document.images].filter(image => image.naturalWidth === 512).length") >= 40


def test_a_point_is_drawn_on_the_object_that_the_question_names(page, tmp_path):
    open_report(page, tmp_path)
    figures = page.eval_on_selector_all("#family-every_instance img", "images => images.map(i => [i.alt, i.src])")
    assert any(question.endswith("]]") for question, _ in figures)
    for question, data_url in figures:
        pixels = np.asarray(Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2]))), dtype=int)
        discs, scale = LAYOUTS[0] + LAYOUTS[1], 512 / SIZE[0]
        colours = [(name, pixels[round((y + 0.5) * scale), round((x + 0.5) * scale)]) for name, x, y in discs]
        marked = [name for name, colour in colours if np.abs(colour - (255, 0, 200)).sum() < 110]
        named = re.search("|".join(name for name, _, _ in discs), question)[0]  # any later one is a reference
        assert marked == [named] * len(re.findall(r"\[\d+, \d+\]", question)), question


def test_an_empty_release_explains_itself(page, tmp_path):
    open_report(page, tmp_path, decide={"min_mask_score": 0.99})
    assert "All 25 boxes were dropped, 25 of them as poor_mask" in page.inner_text("#why-empty")
    assert page.locator("#labels img").count() == 10


def test_the_filter_finds_each_family_and_dataset_and_each_figure_has_its_id(page, tmp_path):
    small = write_scattered(tmp_path / "small", 2, seed=1) | {"name": "</style><b>small"}
    mill = WorkspaceDriver(tmp_path / "workspace", datasets=[write_scattered(tmp_path / "large", 12), small])
    mill.annotate_in_process()
    page.goto((build(mill) / "report.html").as_uri())
    held = {row[0]: row[1:] for row in mill.sql("SELECT sample_id || ':' || turn, family, dataset FROM qa")}

    def shown(family="all", dataset="all"):
        page.select_option("#family", label=family)
        page.select_option("#dataset", label=dataset)
        found = [held[each] for each in page.locator("#answers figure:visible code").all_inner_texts()]
        assert page.is_visible(".none") == (not found)
        return found

    families = Counter(family for family, _ in held.values())
    assert Counter(family for family, _ in shown()) == {family: min(count, 6) for family, count in families.items()}
    assert {family for family, _ in shown("count")} == {"count"}
    assert set(shown(dataset=small["name"])) == {each for each in held.values() if each[1] == small["name"]}
    frame_ids = {each for (each,) in mill.sql("SELECT frame_id FROM frames WHERE dataset != 'large'")}
    assert set() < set(page.locator("#labels figure:visible code").all_inner_texts()) <= frame_ids
    for family in families:
        assert set(shown(family, small["name"])) == {(family, small["name"])} & set(held.values())
