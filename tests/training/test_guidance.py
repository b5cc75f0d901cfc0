"""The losses that guide a SmolVLM to point."""

import math
from dataclasses import replace

import pytest
import torch
from transformers import AutoModelForImageTextToText

from groundmill.errors import BadInput
from groundmill.models.vlm.prompting import load_processor
from groundmill.settings.training import TrainingSettings
from groundmill.training import guidance
from groundmill.training.data.samples import Sample
from groundmill.training.forward import Forward
from groundmill.training.guidance import Guidance, coordinates_in
from groundmill.training.loop import train
from groundmill.training.model import choose_trained, load_base, trained_weights
from tests.support.tiny_vlms import save_tiny_vlm
from tests.support.trainings import CPU, assert_same_run, job_for, noise, small_release, start, weights_of

GUIDED = {"guided_layers": (1, 1), "share_images": True, "pack_tokens": 400}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return save_tiny_vlm("idefics3", tmp_path_factory.mktemp("base"))


@pytest.fixture
def forward(base):
    choose_trained(network := load_base(base, torch.float32, CPU), TrainingSettings(guided_layers=(1, 1)))
    return Forward(network, load_processor(base.folder()), CPU)


def descend(forward, row, steps):
    optimiser = torch.optim.Adam(trained_weights(forward.network).values(), 1e-2)
    for _ in range(steps):
        Guidance(forward, (1, 1)).losses(row)[1].mean().backward()
        optimiser.step()
        optimiser.zero_grad()


def test_each_number_of_a_point_or_box_is_found_among_the_tokens():
    tokens = [" [[", *"85", ",", " ", *"430", "]]", "<end>", " 3", " [", *"100, 200, 400, 1000]", *"[12, 3456] [07, 1]"]
    found = list(coordinates_in(tokens))
    assert ["".join(tokens[digit] for digit in each.digits) for each in found] == [str(each.value) for each in found]
    assert [each.value for each in found] == [85, 430, 100, 200, 400, 1000, 1]
    assert (found[0].centre, found[2].centre, found[2].spread) == ((85, 430), (250, 600), (100, 800 / 3))
    assert not list(coordinates_in(["[[", "85", ", ", "430", "]]"]))


def test_the_models_own_attention_goes_to_the_place_in_the_last_image(forward, tmp_path):
    """The tile is 2 x 2 tokens, row by row. So a swapped axis would swap the second and the third."""
    images = (noise(0), noise(1))
    samples = [Sample("", images, (("Cup?", "[[750, 250]]"),)), Sample("", images, (("Pot?", "[100, 600, 400, 900]"),))]
    descend(forward, forward.row_of([Sample("", (noise(2),), (("a", "no"),)), *samples], share_images=True), 40)
    forward.network.set_attn_implementation("eager")
    for sample, cell in zip(samples, (1, 2), strict=True):
        row = forward.encoder.encode(sample)
        attention = forward.network.model(**{k: v for k, v in row.items() if k != "labels"}, output_attentions=True)
        digits = forward.processor.tokenizer.convert_tokens_to_ids(list("0123456789"))
        first_digit = torch.isin(row["labels"][0], torch.tensor(digits)).nonzero()[0, 0]
        tiles = (row["input_ids"][0] == forward.network.config.image_token_id).nonzero()[:, 0]
        assert attention.attentions[1][0, :, first_digit - 1, tiles[4 + cell]].min() > 0.8


def test_the_probe_learns_to_read_where_each_image_token_is(forward):
    row, read = forward.row_of([Sample("", (noise(0),), (("a", "no"),))]), []
    forward.network.place_probe.register_forward_hook(lambda _, __, output: read.append(output))
    descend(forward, row, 60)
    signs = (guidance.PROBE_GAIN * read[-1][:, :2]).round()  # the cosines of x and y are 0.71 or -0.71
    assert signs.tolist() == [[1, 1], [-1, 1], [1, -1], [-1, -1]]


def test_a_near_miss_in_the_hundreds_costs_less_than_a_far_one(forward):
    (x, _), guide = coordinates_in(list("[480, 1]")), Guidance(forward, (1, 1))
    costs = {}
    for said in "3459":
        logits = torch.zeros(8, len(forward.processor.tokenizer))
        logits[1, forward.processor.tokenizer.convert_tokens_to_ids(said)] = 10
        costs[said] = guide._of_digits(torch.ones(8), logits.log_softmax(1), [x])
    assert costs["4"][1] < costs["5"][1] < costs["3"][1] < costs["9"][1]


def test_later_digits_count_less_but_a_numbers_length_keeps_its_odds(forward):
    """After "48", nine answers go on with a digit and one with a comma. The best odds must be nine to one."""
    guide, tokenizer = Guidance(forward, (1, 1)), forward.processor.tokenizer
    logits = torch.zeros(len(tokenizer), requires_grad=True)

    def cost(answer):
        chances = logits.log_softmax(0).expand(len(answer), -1)
        plain = -chances[0, tokenizer(answer)["input_ids"]]
        return guide._of_digits(plain, chances, list(coordinates_in(list(answer))))[3]

    optimiser = torch.optim.Adam([logits], 0.1)
    for _ in range(300):
        (0.9 * cost("[480, 1]") + 0.1 * cost("[48, 1]")).backward()
        optimiser.step()
        optimiser.zero_grad()
    assert logits.softmax(0)[tokenizer.convert_tokens_to_ids(",")].item() == pytest.approx(0.1, abs=0.01)
    right, wrong = (cost(answer).item() + math.log(0.9) for answer in ("[480, 1]", "[481, 1]"))
    assert right < 0.02 < wrong < 0.04 * -logits.log_softmax(0).min().item()


def test_the_logged_loss_is_plain_and_the_saved_model_is_a_stock_one(base, tmp_path):
    release = small_release(tmp_path)
    guided = job_for(release, base, tmp_path / "guided", trained_layers=(0, 1), **GUIDED)
    plain = job_for(release, base, tmp_path / "plain", trained_layers=(0, 1), **(GUIDED | {"guided_layers": None}))
    recomputed = job_for(
        release, base, tmp_path / "kept", trained_layers=(0, 1), activation_checkpointing=False, **GUIDED
    )
    for job in (guided, plain, recomputed):
        train(job, CPU)
    ours, theirs = ([step.loss for step in job.finished_progress().steps] for job in (guided, plain))
    assert ours[0] == pytest.approx(theirs[0])
    assert ours[1] != pytest.approx(theirs[1])
    assert_same_run(guided, recomputed, 1e-4)
    assert weights_of(guided.model_folder).keys() == weights_of(base.name).keys()
    assert not any(
        AutoModelForImageTextToText.from_pretrained(guided.model_folder, output_loading_info=True)[1].values()
    )


@pytest.mark.slow
def test_two_guided_ranks_and_a_resumed_run_equal_one(base, tmp_path):
    settings = GUIDED | {"packs_per_step": 3, "epochs": 3, "checkpoint_every_steps": 1, "trained_layers": (0, 1)}
    train(alone := job_for(small_release(tmp_path), base, tmp_path / "alone", **settings), CPU)
    together = replace(alone, folder=tmp_path / "together")
    for each in [start([together], tmp_path / "jobs", RANK=rank, KILL_IN_STEP="3") for rank in "01"]:
        assert each.wait(600)
    train(together, CPU)
    assert "Going on after step 2." in together.log_path.read_text()
    assert_same_run(alone, together, 1e-3)


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("idefics3", {"guided_layers": (1, 2)}, "only the layers 0 to 1"),
        ("idefics3", {"trained_layers": (1, 2)}, "only the layers 0 to 1"),
        ("idefics3", {"guided_layers": (1, 1), "packing": False}, "training.packing"),
        ("qwen3_vl", {"guided_layers": (1, 1)}, "needs a SmolVLM"),
        ("qwen3_5", {"share_images": True}, "cannot share images"),
    ],
)
def test_settings_that_a_model_cannot_follow_are_refused(kind, settings, message, tmp_path):
    with pytest.raises(BadInput, match=message):
        train(job_for(tmp_path, save_tiny_vlm(kind, tmp_path / "base"), tmp_path / "run", **settings), CPU)


def test_layers_must_be_in_order_and_guided_ones_trained():
    for trained in [(3, 1), (2, 2), (0, 1)]:
        with pytest.raises(ValueError, match="layers"):
            TrainingSettings(trained_layers=trained, guided_layers=(2, 2))
