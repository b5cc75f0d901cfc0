"""Every template's questions go out in each convention, and come back through `eval`'s reader."""

import itertools
import json
import random
import re
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from groundmill.evaluation.harness.models import local_model, sized_for
from groundmill.evaluation.own_questions import prompt_for, score_reply, truth_of
from groundmill.models.refs import ModelRef
from groundmill.qa_templates.conversion import convert_question, convert_turn
from groundmill.qa_templates.registry import FAMILIES, wordings_of
from groundmill.qa_templates.wording import FORMAT_SENTENCES, split_format_sentence
from groundmill.records.labels import EpisodeLabels
from groundmill.release.export import export_release
from groundmill.release.export.chat import as_text
from groundmill.release.shards import read_shard
from groundmill.scoring.context import SceneView
from groundmill.scoring.conventions import CONVENTIONS, QWEN_2_5_AREAS_PX, convert_sentence, resized_to_tokens
from groundmill.scoring.judge import EVAL, GivenBox
from groundmill.scoring.queries import MarkedBox, Query
from groundmill.scoring.scene_features import with_measurements
from groundmill.settings.schema import DatasetSettings
from groundmill.simulator.truth import DEMO_DATASET
from groundmill.sources import open_source
from tests.support.episodes import EPISODE_FAMILIES, asked_about
from tests.support.random_scenes import collage, table_top, turns_about
from tests.support.written_releases import picture, scene_of, stored_release, turn, write_release

TURNS_PER_TEMPLATE = 4
NUMBERS_IN_BRACKETS = re.compile(r"\[\d[\d., ]*\]")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    return stored_release(tmp_path_factory.mktemp("format-2"), 2)


def turns_with_scenes(wanted):
    """`wanted` are the templates still to be found. Which of them a question takes is drawn, so seeds are tried."""
    labels = EpisodeLabels("sim", "0")
    open_source(DatasetSettings(name="sim", path=str(DEMO_DATASET), format="simulator")).import_into(labels)
    for seed in range(20):
        if not any(each.startswith(EPISODE_FAMILIES) for each in wanted):
            break
        yield from ((each.turn, each.view.scene) for each in asked_about(labels, seed))
    worlds = itertools.chain([table_top(0), table_top(2)], map(collage, range(70)), map(table_top, range(3, 8)))
    for seed, world in enumerate(worlds):
        scene = with_measurements(world.scene)
        yield from ((each, scene) for each in turns_about(world, seed))


@pytest.fixture(scope="module")
def asked():
    """Each turn is a sample of its own, with its answer key."""
    by_template, wanted = defaultdict(list), set(wordings_of(FAMILIES.values()))
    for each, scene in turns_with_scenes(wanted):
        # Rare kinds of answer and question have room of their own.
        kind = (each.template, each.answer[:2] in ("[]", "no"), bool(split_format_sentence(each.question)[1]))
        if len(by_template[kind]) < TURNS_PER_TEMPLATE:
            by_template[kind].append((each, scene))
        wanted.discard(each.template)
        if not wanted:
            break
    assert not wanted
    found = []
    for number, (each, scene) in enumerate(pair for pairs in by_template.values() for pair in pairs):
        ask, query, truth = truth_of(each, view := SceneView.of(scene, each.frame_ids))
        found.append((replace(each, sample_id=str(number), split="train"), scene, ask.key(query, truth, view, EVAL)))
    return found


@pytest.fixture(scope="module")
def release(tmp_path_factory, stored, asked):
    scenes = {scene.scene_id: scene for _, scene, _ in asked}
    shard = ([each for each, _, _ in asked], list(scenes.values()))
    return write_release(tmp_path_factory.mktemp("every-template") / "release", stored, [shard])


def exported(folder, out, convention, **options):
    """By sample: its images' sizes, and its questions and answers in turn."""
    export_release(folder, "qwen-vl", out, convention=convention, **options)
    rows = map(json.loads, (out / "train.jsonl").read_text().splitlines())
    return {
        row["sample_id"]: (
            [Image.open(out / path).size for path in row["image"]],
            [each["value"].replace("<image>\n", "") for each in row["conversations"]],
        )
        for row in rows
    }


def in_thousandths(text, convention, size):
    """All the coordinates of a text, worked out from what the docs say of each convention."""
    numbers = np.array(re.findall(r"(?<![\w.])\d+(?:\.\d+)?", text), float).reshape(-1, 2)
    if convention == "xy_unit_square":
        return (numbers * max(size) - (max(size) - np.array(size)) // 2) * 1000 / size
    whole = size if "pixel" in convention else {"xy_unit": 1, "xy_percent": 100}.get(convention, 1000)
    return (numbers[:, ::-1] if convention == "yx_1000" else numbers) * 1000 / whole


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_every_template_makes_the_round_trip(release, asked, tmp_path, convention):
    rows, boxes_given = exported(release, tmp_path / "out", convention), 0
    for own, _, key in asked:
        sizes, (question, answer) = rows[own.sample_id]
        if own.answer_form == "text":
            assert (question, answer) == (own.question, own.answer)
            continue
        assert score_reply(key, answer, convention).metrics["score"] == 1, (own, answer)
        assert as_text(prompt_for(own.question, key, convention)).startswith(question)
        assert "1000" in convention or "0-1000" not in question
        if NUMBERS_IN_BRACKETS.search(own.answer):
            expected, rounding = np.reshape(json.loads(own.answer), (-1, 2)), 501 / min(sizes[-1])
            assert in_thousandths(answer, convention, sizes[-1]) == pytest.approx(expected, abs=rounding)
        else:
            assert answer == own.answer
        images = {str(list(each.box)): each.image for each in key.given}
        for before, after in zip(*map(NUMBERS_IN_BRACKETS.findall, (own.question, question)), strict=True):
            size, boxes_given = sizes[images[before]], boxes_given + 1
            assert in_thousandths(after, convention, size).ravel() == pytest.approx(
                json.loads(before), abs=501 / min(size)
            )
    assert boxes_given > TURNS_PER_TEMPLATE


@pytest.mark.parametrize("format_version", [1, 2])
def test_a_stored_release_makes_the_round_trip(tmp_path, format_version):
    folder = stored_release(tmp_path, format_version)
    rows, turns = exported(folder, tmp_path / "out", "json_pixel_28"), read_shard(folder, 0).samples
    pointing = [each for each in turns if each.answer.startswith("[")]
    assert pointing
    for own in pointing:
        sizes, texts = rows[own.sample_id]
        question, answer = texts[2 * own.turn :][:2]
        assert "_2d" in question and "pixels of the {} x {} picture".format(*sizes[-1]) in question
        expected = np.reshape(json.loads(own.answer), (-1, 2))
        assert in_thousandths(answer, "json_pixel_28", sizes[-1]) == pytest.approx(expected, abs=501 / min(sizes[-1]))


@pytest.mark.parametrize(
    ("convention", "given", "asked_for", "answer"),
    [
        ("json_1000", "[100, 200, 300, 400]", '[{"point_2d": [x, y]}], scaled to 0-1000', '[{"point_2d": [250, 500]}]'),
        ("xy_pixel", "[100, 100, 300, 200]", "[[x, y]], in pixels of the 200 x 400 picture", "[[50, 200]]"),
        ("yx_1000", "[200, 100, 400, 300]", "[[y, x]], scaled to 0-1000", "[[500, 250]]"),
        (
            "xy_unit_square",
            "[0.100, 0.350, 0.300, 0.450]",
            "[[x, y]], scaled to 0-1 of the picture padded to a square",
            "[[0.375, 0.500]]",
        ),
    ],
)
def test_a_given_box_is_in_its_own_image_and_a_users_words_stay(convention, given, asked_for, answer):
    query = Query(ask="point", mark=MarkedBox(box=(100, 200, 300, 400), image=0)).to_json()
    words = 'Told "go to [1, 2, 3, 4] as [[x, y]], scaled to 0-1000", find {}. Give one point as {}.'
    question = words.format("[100, 200, 300, 400]", "[[x, y]], scaled to 0-1000")
    converted = convert_turn(
        turn("a", "s", "fg", question, "[[250, 500]]", query=query), [(1000, 500), (200, 400)], convention
    )
    assert (converted.question, converted.answer) == (words.format(given, asked_for), answer)


def test_eval_and_export_round_a_given_box_alike():
    """One starts from the stored image and the other from the resized, and 175 of 1000 is 73.5 of 420 pixels."""
    box = (0, 175, 1000, 1000)
    for size in ((640, 427), (644, 420)):
        assert convert_question(str(list(box)), [GivenBox(box, 0, size)], size, "xy_pixel_28") == "[0, 74, 644, 420]"


def test_every_format_sentence_about_coordinates_is_converted_whole():
    sentences = [each for listed in FORMAT_SENTENCES.values() for each in listed if re.search(r"\[|1000", each)]
    assert len(sentences) >= 12
    for each in (convert_sentence(each, "json_pixel_28", (640, 480)) for each in sentences):
        assert "_2d" in each and "644 x 476" in each and "1000" not in each and "[[" not in each


def test_resized_sizes_are_those_of_qwens_processor():
    from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

    rng = random.Random(0)
    for _ in range(2000):
        width, height = (int(10 ** rng.uniform(1, 3.8)) for _ in range(2))
        least, most = rng.choice([QWEN_2_5_AREAS_PX, (12544, 451584), (12544, 50176)])
        if max(width, height) <= 200 * min(width, height):  # it refuses any other
            assert resized_to_tokens((width, height), (least, most))[::-1] == smart_resize(
                height, width, 28, least, most
            )


@pytest.mark.parametrize(("max_pixels", "size"), [(None, (896, 504)), (50176, (280, 168)), (10**7, (1288, 728))])
def test_qwens_processor_leaves_exported_images_as_they_are(stored, tmp_path, max_pixels, size):
    from transformers import Qwen2VLImageProcessor

    scene = scene_of("s", {"f": picture("red", "JPEG", (1280, 720))})
    scene = replace(scene, frames=(replace(scene.frames[0], width=1280, height=720),))
    release = write_release(tmp_path / "release", stored, [([turn("a", "s", "f", "Where?", "[[500, 250]]")], [scene])])
    sizes, (_, answer) = exported(release, tmp_path / "out", "json_pixel_28", max_pixels=max_pixels)["a"]
    assert (sizes, json.loads(answer)) == ([size], [{"point_2d": [size[0] // 2, size[1] // 4]}])
    for least, most in (QWEN_2_5_AREAS_PX, (12544, max_pixels or 451584)):
        processor = Qwen2VLImageProcessor(size={"shortest_edge": least, "longest_edge": most})
        ((_, rows, columns),) = processor(Image.open(tmp_path / "out/images/00000/f.jpg"))["image_grid_thw"]
        assert (columns * processor.patch_size, rows * processor.patch_size) == size
    assert f"at most {max_pixels or 451584:,} pixels" in (tmp_path / "out/README.md").read_text()


def test_eval_gives_a_tuned_copy_the_limits_that_the_convention_assumes(tmp_path):
    from transformers import Qwen2VLImageProcessor

    (tmp_path / "config.json").write_text('{"model_type": "qwen2_5_vl"}')
    (tmp_path / "preprocessor_config.json").write_text('{"min_pixels": 3136, "max_pixels": 12845056}')  # as published
    model = local_model(ModelRef(str(tmp_path), "r"), None)
    assert sized_for(model, None) == model  # and so keeps its stored replies
    Qwen2VLImageProcessor(size={"shortest_edge": 784, "longest_edge": 50176}).save_pretrained(tmp_path)
    assert sized_for(model, "xy_1000") == model
    for convention in (None, "json_pixel_28"):
        assert (sized := sized_for(model, convention)).pixels == QWEN_2_5_AREAS_PX
        assert sized.key != model.key
