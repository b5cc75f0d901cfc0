import math

import pytest
import torch
from PIL import Image

from groundmill.annotators.backends.vlm import CropNamer, VlmLister, VlmVerifier
from groundmill.annotators.interfaces import Region
from groundmill.annotators.vocabulary import list_vocabulary
from groundmill.errors import GroundmillError
from groundmill.models.refs import ModelRef
from groundmill.models.vlm import local
from groundmill.records.labels import EpisodeLabels
from tests.support.builders import frame
from tests.support.scripted_server import completion, scripted_server
from tests.support.tiny_vlms import save_tiny_vlm

REGION = Region((1, 2, 30, 40), Image.new("RGB", (32, 32)))


def logs(**probabilities):
    return {token: math.log(probability) for token, probability in probabilities.items()}


def backend(backend_class, server, **settings):
    return backend_class(backend_class.Settings(urls=[server.url], **settings), ModelRef("Qwen/Qwen3.5-9B", "served"))


@pytest.mark.parametrize(
    ("reply", "confidence"),
    [
        (completion("Yes.", top_logprobs=logs(Yes=0.6, No=0.2, yes=0.2)), pytest.approx(0.8)),
        (completion("no", top_logprobs=logs(no=0.9, yes=0.1)), pytest.approx(0.1)),
        (completion("Yes"), 1.0),
        (completion("**No**", top_logprobs={"**": -0.01, "Yes": -6.0}), 0.0),
        (completion("Yes", "length", logs(Yes=0.99)), None),
        (completion("Yes and no", top_logprobs=logs(Yes=0.99)), None),
        (completion("Yesterday"), None),
        (completion(""), None),
    ],
)
def test_only_a_whole_yes_or_no_is_a_verdict(reply, confidence):
    with scripted_server(lambda request: (200, reply if "an apple?" in str(request) else completion("No"))) as server:
        assert backend(VlmVerifier, server).verify([(REGION, "apple"), (REGION, "cup")])[0][0] == confidence


def test_a_servers_nonsense_is_asked_for_again_and_if_it_lasts_fails_the_episode():
    replies = ["Yes", "!!!!"]
    with scripted_server(lambda request: (200, completion(replies.pop() if replies else "!!!!"))) as server:
        assert backend(VlmVerifier, server).verify([(REGION, "apple")]) == [(1, "Yes")]
        with pytest.raises(GroundmillError, match="neither yes nor no: '!!!!'"):
            backend(VlmVerifier, server).verify([(REGION, "apple")])


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (completion("Pan.", top_logprobs=logs(Pan=0.7, Pot=0.2, Sp=0.06, Bowl=0.01)), {"pan": 0.7, "pot": 0.2}),
        (completion("Cup cup cup", "length", logs(Cup=0.9)), {}),
        (completion("Cup"), {"cup": 0.5}),
    ],
)
def test_a_crop_is_named_with_its_runners_up(reply, expected):
    with scripted_server(lambda request: (200, reply)) as server:
        found = backend(CropNamer, server, max_boxes=1).recognise(REGION.crop, [], [REGION, REGION])
    assert {each.name: each.score for each in found} == pytest.approx(expected)
    assert ({each.box for each in found} <= {REGION.box}, len(server.requests)) == (True, 1)


def episode():
    frames = [frame(name, camera, instruction="lift the red mug") for name, camera in (("a", "front"), ("b", "wrist"))]
    return EpisodeLabels("d", "0", frames)


def test_each_camera_gets_the_listing_and_the_instructions_nouns():
    listing = (
        '```json\n{"objects": [{"name": "Sponges", "appearance": "green"}, {"name": "mug", "appearance": "x"}]}\n```'
    )
    labels = episode()
    with scripted_server(lambda request: (200, completion(listing))) as server:
        list_vocabulary(labels, backend(VlmLister, server))
    for camera in ("front", "wrist"):
        terms = [(each.name, each.appearance, each.source) for each in labels.terms(camera)]
        assert terms[:3] == [("mug", "red", "instruction"), ("sponge", "green", "vlm"), ("mug", "x", "vlm")]
        assert {source for *_, source in terms[3:]} == {"probe"}
    assert [each.name for each in labels.terms("front")] == [each.name for each in labels.terms("wrist")]


def test_the_whole_items_of_a_listing_that_was_cut_off_are_kept():
    cut = completion('{"objects": [{"name": "pot", "appearance": "steel"}, {"name": "paper tow', "length")
    with scripted_server(lambda request: (200, cut)) as server:
        terms = backend(VlmLister, server).list_objects(episode().frames[:1])
    assert ([each.name for each in terms], server.requests[0]["max_tokens"]) == (["pot"], 2048)


@pytest.mark.parametrize(
    "reply", [completion('{"objects": []}', "length"), completion('{"objects": [{"na'), completion("{}")]
)
def test_a_broken_listing_is_a_failure_and_not_an_empty_scene(reply):
    with scripted_server(lambda request: (200, reply)) as server, pytest.raises(GroundmillError, match="unparsable"):
        list_vocabulary(episode(), backend(VlmLister, server))


def test_in_process_it_asks_in_batches_and_a_devices_error_reaches_the_stage_as_itself(tmp_path, monkeypatch):
    model, sizes = save_tiny_vlm("idefics3", tmp_path), []
    encode = local.encode_prompts

    def in_little_memory(processor, texts, images):
        sizes.append(len(texts))
        if len(texts) > 2:
            raise torch.OutOfMemoryError
        return encode(processor, texts, images)

    monkeypatch.setattr(local, "encode_prompts", in_little_memory)
    claims = [(REGION, name) for name in ("cup", "pot", "pan")]
    assert len(VlmVerifier(VlmVerifier.Settings(batch_size=2), model).verify(claims)) == 3
    assert sizes == [2, 1]
    with pytest.raises(torch.OutOfMemoryError):
        VlmVerifier(VlmVerifier.Settings(batch_size=3), model).verify(claims)
