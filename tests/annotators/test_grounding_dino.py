from types import SimpleNamespace

import pytest
import torch
from transformers import GroundingDinoForObjectDetection, GroundingDinoProcessor

from groundmill.annotators.backends.grounding_dino import GroundingDinoDetector, captions_for, named_boxes, phrase_for
from groundmill.annotators.interfaces import SCORE_FLOOR
from groundmill.errors import BadInput
from groundmill.models.refs import ModelRef, pin
from groundmill.records.geometry import clip
from groundmill.records.labels import Term
from groundmill.settings.schema import StageSettings
from tests.support.tiny_models import noise_image, save_tiny_grounding_dino, tiny_bert_tokenizer

TOKENIZER = tiny_bert_tokenizer()
IMAGE = noise_image(200, 100)


def term(name, appearance=""):
    return Term("front", name, appearance, "vlm")


def spelled(token_ids):
    return " ".join(TOKENIZER.convert_ids_to_tokens(token_ids))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return pin(str(save_tiny_grounding_dino(tmp_path_factory.mktemp("grounding-dino"))), None, download=False)


@pytest.fixture(scope="module")
def detector(model):
    return GroundingDinoDetector(StageSettings(), model)


@pytest.mark.parametrize(
    ("name", "appearance", "phrase"),
    [
        ("Cup", "Red, shiny", "red shiny cup"),
        ("cup", "red cup", "red cup"),
        ("cup", "red and next to the plate", "cup"),
        ("Dr. Pepper can?", "", "dr pepper can"),
        ("child's t-shirt", "", "child's t-shirt"),
        ("paper_towel", "", "paper towel"),
        ("cafe\u0301 cup", "", "caf\u00e9 cup"),
        ("...", "red", ""),
    ],
)
def test_phrase(name, appearance, phrase):
    assert phrase_for(term(name, appearance)) == phrase


def test_a_caption_ends_every_phrase_with_a_dot_and_knows_where_each_lies():
    (caption,) = captions_for([term("Cup", "red"), term("?"), term("pan"), term("pan")], TOKENIZER, 256)
    assert spelled(caption.token_ids) == "[CLS] red cup . cup . p ##a ##n . [SEP]"
    assert caption.spans == [("Cup", slice(1, 3)), ("Cup", slice(4, 5)), ("pan", slice(6, 9))]


@pytest.mark.parametrize("text", ["[SEP]", "[CLS] cup", "cup. plate", "cup? [PAD]", "cup\uff0eplate"])
def test_text_cannot_add_delimiters(text):
    (caption,) = captions_for([term(text, text)], TOKENIZER, 256)
    assert not {0, 101, 102, 1012, 1029} & set(caption.token_ids[1:-2])


@pytest.mark.parametrize(
    ("max_tokens", "texts"),
    [
        (7, ["[CLS] red cup . plate . [SEP]"]),
        (6, ["[CLS] red cup . [SEP]", "[CLS] plate . [SEP]"]),
        (4, ["[CLS] red . [SEP]", "[CLS] plate . [SEP]"]),
    ],
)
def test_captions_split_between_phrases_counting_special_tokens(max_tokens, texts):
    captions = captions_for([term("red cup"), term("plate")], TOKENIZER, max_tokens)
    assert [spelled(caption.token_ids) for caption in captions] == texts


def test_a_box_takes_the_phrase_whose_whole_span_fits_best():
    (caption,) = captions_for([term("red cup"), term("plate")], TOKENIZER, 256)
    probabilities = [
        # [CLS] red cup . plate . [SEP]
        [0.0, 0.9, 0.7, 0.0, 0.3, 0.0, 0.0],
        [0.0, 0.9, 0.1, 0.0, 0.6, 0.0, 0.0],  # a red plate
        [0.9, 0.1, 0.1, 0.9, 0.1, 0.9, 0.9],  # only the delimiters fit
        [0.0, 0.9, 0.9, 0.0, 0.0, 0.0, 0.0],  # has no area
    ]
    boxes = [[0.25, 0.5, 0.1, 0.2], [0.95, 0.1, 0.2, 0.4], [0.5, 0.5, 0.1, 0.1], [0.5, 0.5, 0.0, 0.1]]
    cup, plate = named_boxes(torch.tensor(probabilities).logit(), torch.tensor(boxes), caption, (200, 100))
    assert (cup.name, plate.name) == ("red cup", "plate")
    assert (cup.score, plate.score) == pytest.approx((0.8, 0.6))
    assert cup.box == pytest.approx((40, 40, 60, 60))
    assert plate.box == pytest.approx((170, 0, 200, 30))


def test_passes_are_merged_and_the_end_of_a_long_vocabulary_is_found(detector, monkeypatch):
    scores = {"cup": [0.6, 0.5], "banana": [0.9, 0.0]}

    def forward(input_ids, **pixels):
        logits = torch.full((1, 2, 256), -torch.inf)
        for position, token in enumerate(TOKENIZER.convert_ids_to_tokens(input_ids[0, :256].tolist())):
            logits[0, :, position] = torch.tensor(scores.get(token, [0.0, 0.0])).logit()
        return SimpleNamespace(logits=logits, pred_boxes=torch.tensor([[[0.2, 0.2, 0.2, 0.2], [0.7, 0.7, 0.2, 0.2]]]))

    monkeypatch.setattr(detector._network, "forward", forward)
    found = detector.detect([IMAGE], [term("cup"), *(term(f"x{number}") for number in range(150)), term("banana")])[0]
    assert [(each.name, round(each.score, 3)) for each in found] == [("banana", 0.9), ("cup", 0.5)]


@pytest.fixture
def no_absorbers(monkeypatch):
    monkeypatch.setattr("groundmill.annotators.interfaces.ABSORBING_NAMES", ())


def test_every_appearance_the_bare_name_and_the_robot_reach_the_model(detector, monkeypatch):
    captions, forward = [], detector._network.forward

    def spy(input_ids, **pixels):
        captions.append(spelled(input_ids[0].tolist()))
        return forward(input_ids=input_ids, **pixels)

    monkeypatch.setattr(detector._network, "forward", spy)
    detector.detect([IMAGE], [term("cup", "red"), term("cup", "blue")])
    assert captions[0].startswith("[CLS] red cup . cup . blue cup . robot arm . robot g")


def test_a_batch_gives_what_its_images_give_alone_whatever_the_length_of_their_captions(detector):
    images = [IMAGE, IMAGE.rotate(180), IMAGE.rotate(20)]
    terms = [[term("cup")], [term("plate"), *(term(f"x{number}") for number in range(150))], [term("cup", "red")]]
    for image, own, batched in zip(images, terms, detector.detect_each(images, terms), strict=True):
        (alone,) = detector.detect([image], own)
        assert alone and [each.name for each in alone] == [each.name for each in batched]
        assert [(e.score, *e.box) for e in alone] == [pytest.approx((e.score, *e.box), abs=0.01) for e in batched]


def test_one_word_phrases_give_what_the_stock_pipeline_gives(model, detector, no_absorbers):
    processor = GroundingDinoProcessor.from_pretrained(model.folder())
    network = GroundingDinoForObjectDetection.from_pretrained(model.folder()).to(detector._network.device)
    with torch.inference_mode():
        output = network(**processor(images=IMAGE, text="cup. plate.", return_tensors="pt").to(network.device))
    (stock,) = processor.post_process_grounded_object_detection(output, threshold=-1, target_sizes=[(100, 200)])
    boxes = [pytest.approx(clip(box, IMAGE.size), abs=0.01) for box in stock["boxes"].tolist()]

    found = detector.detect([IMAGE], [term("Cup"), term("plate")])[0]
    assert {each.name for each in found} == {"Cup", "plate"}
    for each in found:
        logit = output.logits[0, boxes.index(each.box), {"Cup": 1, "plate": 3}[each.name]]
        assert each.score == pytest.approx(logit.sigmoid().item(), abs=1e-4)
        assert each.score >= SCORE_FLOOR


def test_the_real_network_takes_a_name_longer_than_its_limit(detector, no_absorbers):
    name = "cup " * 300
    assert {each.name for each in detector.detect([IMAGE], [term(name)])[0]} == {name}


@pytest.mark.parametrize("terms", [[], [term("?")]])
def test_no_words_give_no_boxes(detector, terms, no_absorbers):
    assert detector.detect([IMAGE], terms)[0] == []


def test_another_kind_of_checkpoint_is_refused(tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "detr"}')
    with pytest.raises(BadInput, match="not a Grounding DINO"):
        GroundingDinoDetector(StageSettings(), ModelRef(str(tmp_path), "any"))
