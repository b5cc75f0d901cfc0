from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import load_file
from transformers import (
    Sam3Model,
    Sam3Processor,
    Sam3TrackerModel,
    Sam3TrackerProcessor,
    Sam3TrackerVideoModel,
    Sam3TrackerVideoProcessor,
)

from groundmill.annotators.backends.sam3 import Sam3Recogniser, Sam3Tracker, concept_boxes
from groundmill.annotators.interfaces import ABSORBING_NAMES, SCORE_FLOOR
from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, pin
from groundmill.records.geometry import clip
from groundmill.records.labels import Term
from groundmill.settings.schema import StageSettings
from tests.support.tiny_models import SAM3_SIDE_PX, noise_image, save_tiny_sam3

IMAGE = noise_image(200, 100)
BOXES = [(0.0, 0.0, 50.0, 50.0), (100.0, 25.0, 200.0, 75.0), (25.0, 50.0, 75.0, 100.0)]


def terms(*names):
    return [Term("front", name, "shiny", "vlm") for name in names]


def count_calls(module, request):
    calls = []
    request.addfinalizer(module.register_forward_hook(lambda *_: calls.append(None)).remove)
    return calls


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = save_tiny_sam3(tmp_path_factory.mktemp("sam3"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("groundmill.annotators.backends._networks.best_device", lambda: "cpu")
        yield pin(str(folder), None, download=False)


@pytest.fixture(scope="module")
def segmenter(model):
    return Sam3Tracker(StageSettings(batch_size=2, precision="fp32"), model)


@pytest.fixture(scope="module")
def recogniser(model):
    return Sam3Recogniser(StageSettings(precision="fp32"), model)


def test_every_weight_of_both_models_comes_from_the_one_checkpoint(model, segmenter, recogniser):
    saved = load_file(f"{model.folder()}/model.safetensors")
    for name, weight in recogniser._network.state_dict().items():
        assert torch.equal(weight, saved[f"detector_model.{name}"]), name
    backbone = segmenter._backbone._backbone.state_dict(prefix="vision_encoder.backbone.")
    for name, weight in (segmenter._network.state_dict() | backbone).items():
        if name.startswith("vision_encoder.neck."):
            source = name.replace("vision_encoder.neck.", "tracker_neck.")
        else:
            source = f"detector_model.{name}" if name.startswith("vision_encoder.") else f"tracker_model.{name}"
        assert torch.equal(weight, saved[source]), name


def test_batched_masks_are_those_of_the_stock_pipeline_box_by_box(model, segmenter, request):
    segmenter._features.clear()
    encodings = count_calls(segmenter._network.vision_encoder, request)
    decodings = count_calls(segmenter._network.mask_decoder, request)
    results = segmenter.segment(IMAGE, BOXES)
    assert (len(encodings), len(decodings)) == (1, 2)
    assert (results[0][0] != results[1][0]).mean() > 0.05

    processor = Sam3TrackerProcessor.from_pretrained(model.folder())
    network = Sam3TrackerModel.from_pretrained(model.folder())
    for box, (mask, score) in zip(BOXES, results, strict=True):
        inputs = processor(images=IMAGE, input_boxes=[[list(box)]], return_tensors="pt")
        with torch.inference_mode():
            output = network(**inputs, multimask_output=False)
        stock = processor.post_process_masks(output.pred_masks, inputs.original_sizes)[0][0, 0].numpy()
        assert (mask.shape, mask.dtype) == ((100, 200), bool)
        assert (mask != stock).mean() < 0.001
        assert score == pytest.approx(output.iou_scores.item(), abs=1e-4)


def test_a_mask_that_fills_its_box_in_the_model_fills_it_in_the_image(segmenter, monkeypatch):
    def forward(sparse_prompt_embeddings, **_):
        cells = (sparse_prompt_embeddings[0] * 32 / SAM3_SIDE_PX).round().int().tolist()
        logits = -torch.ones(1, len(cells), 1, 32, 32)
        for index, (x1, y1, x2, y2) in enumerate(cells):
            logits[0, index, 0, y1:y2, x1:x2] = 1
        return logits, torch.ones(1, len(cells), 1)

    monkeypatch.setattr(
        segmenter._network.prompt_encoder, "forward", lambda points, labels, boxes, masks: (boxes, None)
    )
    monkeypatch.setattr(segmenter._network.mask_decoder, "forward", forward)
    for box, (mask, _) in zip(BOXES, segmenter.segment(IMAGE, BOXES), strict=True):
        rows, columns = mask.nonzero()
        assert (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) == box


def test_followed_logits_are_the_stock_video_pipelines_and_no_image_is_encoded_twice(model, segmenter, request):
    images = [IMAGE.rotate(angle) for angle in (3, 6, 9)]
    encodings = count_calls(segmenter._network.vision_encoder, request)
    logits = []
    request.addfinalizer(
        segmenter._network.register_forward_hook(lambda *call: logits.append(call[2].pred_masks)).remove
    )
    for box in BOXES[:2]:
        assert [mask.shape for mask, _ in segmenter.follow(images[0], box, images[1:])] == [(100, 200)] * 2
    assert len(encodings) == 3

    processor = Sam3TrackerVideoProcessor.from_pretrained(model.folder())
    pixels = processor(images=images, return_tensors="pt").pixel_values
    session = processor.init_video_session()
    processor.add_inputs_to_inference_session(session, 0, 1, input_boxes=[[list(BOXES[1])]], original_size=(100, 200))
    stock_network = Sam3TrackerVideoModel.from_pretrained(model.folder())
    with torch.inference_mode():
        logits += [stock_network(session, frame=frame).pred_masks for frame in pixels]
    other_box, ours, stock = torch.stack(logits).chunk(3)
    assert (ours - stock).abs().max() < 0.01 * (ours - other_box)[1:].abs().max()


@pytest.mark.parametrize(("presence", "scores"), [(0.9, [0.81, 0.27]), (0.5, [0.45]), (0.1, [])])
def test_a_concept_score_includes_its_presence(presence, scores):
    output = SimpleNamespace(
        pred_logits=torch.tensor([[0.9, 0.3, 0.9]]).logit(),
        presence_logits=torch.tensor([[presence]]).logit(),
        pred_boxes=torch.tensor([[[0.1, 0.2, 0.3, 0.6], [0.8, -0.1, 1.2, 0.5], [1.1, 0.0, 1.2, 0.5]]]),
    )
    found = concept_boxes(output, ["cup"], (200, 100))
    assert [each.score for each in found] == pytest.approx(scores)
    boxes = [pytest.approx((20, 20, 60, 60)), pytest.approx((160, 0, 200, 50))]
    assert [each.box for each in found] == boxes[: len(scores)]


def test_concepts_are_those_of_the_stock_pipeline_from_one_vision_pass(model, recogniser, request):
    encodings = count_calls(recogniser._network.vision_encoder, request)
    found = recogniser.recognise(IMAGE, terms("cup", "paper towel", "cup"), [])
    assert len(encodings) == 1
    assert {each.name for each in found} == {"cup", "paper towel", *ABSORBING_NAMES}

    processor, stock_network = (each.from_pretrained(model.folder()) for each in (Sam3Processor, Sam3Model))
    for name in ("cup", "paper towel"):
        with torch.inference_mode():
            output = stock_network(**processor(images=IMAGE, text=name, return_tensors="pt"))
        (stock,) = processor.post_process_object_detection(output, SCORE_FLOOR, target_sizes=[(100, 200)])
        expected = sorted(zip(stock["scores"].tolist(), stock["boxes"].tolist(), strict=True), reverse=True)
        assert [(each.score, *each.box) for each in found if each.name == name] == [
            pytest.approx((score, *clip(box, IMAGE.size)), abs=1e-4) for score, box in expected
        ]


def test_a_frame_takes_one_backbone_pass_and_one_batch_of_names_each_encoded_once(segmenter, recogniser, request):
    modules = segmenter._backbone._backbone, recogniser._network.detr_decoder, recogniser._network.text_encoder
    recogniser.recognise(IMAGE, [], [])
    calls = [count_calls(module, request) for module in modules]
    for angle in (20, 40):
        segmenter.segment(IMAGE.rotate(angle), BOXES)
    for angle in (20, 40):
        recogniser.recognise(IMAGE.rotate(angle), terms("lid", "tray", "peg"), [])
    assert list(map(len, calls)) == [2, 2, 3]


def test_a_name_longer_than_the_text_encoder_is_cut_but_reported_whole(recogniser):
    name = "very " * 40 + "long cup"
    assert {each.name for each in recogniser.recognise(IMAGE, terms(name), [])} == {name, *ABSORBING_NAMES}


def test_nothing_asked_gives_nothing(segmenter, recogniser):
    assert segmenter.segment(IMAGE, []) == []
    assert {each.name for each in recogniser.recognise(IMAGE, terms(" "), [])} == set(ABSORBING_NAMES)


def test_bf16_changes_the_results_only_a_little(model):
    def run(precision):
        segmenter, recogniser = (
            each(StageSettings(precision=precision), model) for each in (Sam3Tracker, Sam3Recogniser)
        )
        return segmenter.segment(IMAGE, BOXES)[0][0], recogniser.recognise(IMAGE, terms("cup"), [])[0].score

    (mask, score), (bf16_mask, bf16_score) = run("fp32"), run("bf16")
    assert (mask != bf16_mask).mean() < 0.05
    assert 0 < abs(score - bf16_score) < 0.05


@pytest.mark.parametrize(("backend", "model_type"), [(Sam3Tracker, "sam3"), (Sam3Recogniser, "sam3_tracker")])
def test_a_checkpoint_without_the_needed_half_is_refused(tmp_path, backend, model_type):
    (tmp_path / "config.json").write_text(f'{{"model_type": "{model_type}"}}')
    with pytest.raises(BadInput, match="not a full SAM 3"):
        backend(StageSettings(), ModelRef(str(tmp_path), "any"))
