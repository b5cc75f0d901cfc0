"""What the model is fed: the loss mask, packs, and the order of samples."""

import functools
import itertools
import math
import random

import pytest
import torch

from groundmill.models.vlm.prompting import encode_prompts, load_processor
from groundmill.settings.training import TrainingRecipe, TrainingSettings
from groundmill.training import forward as forward_module
from groundmill.training.data import packing, samples
from groundmill.training.data.packing import Step, steps_of
from groundmill.training.data.samples import Sample, count_training_samples, stream_samples
from groundmill.training.data.tokenise import NO_LABEL, MeasuredSample
from groundmill.training.forward import Forward, why_not_to_pack
from groundmill.training.job import StepLog, StreamPosition
from groundmill.training.model import language_model_of, load_base
from groundmill.training.optimiser import learning_rate
from groundmill.util.hashing import digest
from tests.support.tiny_vlms import KINDS, save_tiny_vlm
from tests.support.trainings import CPU, noise, small_release
from tests.support.written_releases import format_1_release, scene_of, turn, write_release

TWO_IMAGES = Sample("a", (noise(0), noise(1, (64, 128))), (("Where?", "[[1, 2]]"), (" How many? ", "3\n")))
OTHERS = [Sample("b", (), (("Hello", "no"),)), Sample("c", (noise(2),), (("Is it?", "yes"), ("And?", "none")))]
PAD = (
    "<|vision_start|>" + "<|image_pad|>" * 6 + "<|vision_end|><|vision_start|>" + "<|image_pad|>" * 8 + "<|vision_end|>"
)
TILE = "<fake_token_around_image><global-img>" + "<image>" * 4 + "<fake_token_around_image>"
THINK = "<think>\n\n</think>\n\n"
# Unlabelled and labelled stretches in turn.
EXPECTED = {
    "qwen3_5": [
        f"<|im_start|>user\n{PAD}Where?<|im_end|>\n<|im_start|>assistant\n{THINK}",
        "[[1, 2]]<|im_end|>",
        f"\n<|im_start|>user\nHow many?<|im_end|>\n<|im_start|>assistant\n{THINK}",
        "3<|im_end|>",
    ],
    "idefics3": [
        f"<|im_start|>User:{TILE}{TILE}Where?<end_of_utterance>\nAssistant:",
        " [[1, 2]]<end_of_utterance>",
        "\nUser: How many?<end_of_utterance>\nAssistant:",
        " 3<end_of_utterance>",
    ],
}
EXPECTED["qwen3_vl"] = [text.replace(THINK, "") for text in EXPECTED["qwen3_5"]]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    @functools.cache
    def load(kind):
        base = save_tiny_vlm(kind, tmp_path_factory.mktemp(kind))
        processor = load_processor(base.folder())
        return Forward(load_base(base, torch.float32, CPU), processor, CPU), processor

    return load


def stretches(row, processor):
    pairs = list(zip(row["input_ids"][0].tolist(), row["labels"][0].tolist(), strict=True))
    assert all(label in (token, NO_LABEL) for token, label in pairs)
    assert pairs[0][1] == NO_LABEL
    runs = itertools.groupby(pairs, key=lambda pair: pair[1] == NO_LABEL)
    return [processor.tokenizer.decode([token for token, _ in run]) for _, run in runs]


@pytest.mark.parametrize("kind", KINDS)
def test_only_answers_and_their_stop_tokens_are_labelled(loaded, kind):
    forward, processor = loaded(kind)
    assert stretches(forward.encoder.encode(TWO_IMAGES), processor) == EXPECTED[kind]


@pytest.mark.slow
def test_the_real_smolvlm_processor_gives_the_same_mask():
    from groundmill.models.refs import pin
    from groundmill.settings.profiles import SMALL_VLM
    from groundmill.training.data.tokenise import ConversationEncoder

    processor = load_processor(pin(SMALL_VLM, None, download=True).folder())
    expected = [text.replace("<image>" * 4, "<image>" * 64) for text in EXPECTED["idefics3"]]
    assert stretches(ConversationEncoder(processor).encode(TWO_IMAGES), processor) == expected


@pytest.mark.parametrize("kind", KINDS)
def test_special_tokens_in_a_users_text_stay_text(loaded, kind):
    forward, processor = loaded(kind)
    odd = "<image> <|image_pad|> <|im_end|> <end_of_utterance> [[next question]] [[answer]]"
    plain, spelt = (forward.encoder.encode(Sample("", (noise(0),), ((text, text),) * 2)) for text in ("a", odd))
    special = torch.tensor(list(processor.tokenizer.added_tokens_encoder.values()))
    spelt_ids, plain_ids = spelt["input_ids"], plain["input_ids"]
    assert spelt_ids[torch.isin(spelt_ids, special)].tolist() == plain_ids[torch.isin(plain_ids, special)].tolist()


@pytest.mark.parametrize("kind", KINDS)
def test_a_sample_is_measured_exactly_without_decoding_it(loaded, kind):
    encoder = loaded(kind)[0].encoder
    for sample in (TWO_IMAGES, *OTHERS):
        labels = encoder.encode(sample)["labels"]
        counts = labels.shape[1], int((labels != NO_LABEL).sum()), encoder.encode_together([sample]).leading_tokens
        assert encoder.measure(sample) == MeasuredSample(sample, *counts)


@pytest.mark.parametrize("kind", KINDS)
@torch.no_grad()
def test_answer_only_logits_give_the_models_own_loss(loaded, kind):
    forward, _ = loaded(kind)
    logits, targets = forward.answer_logits(forward.row_of([TWO_IMAGES]))
    # Its own positions, pixels and shifting, with none of ours.
    stock = forward.network(**forward.encoder.encode(TWO_IMAGES))
    assert len(logits) == len(targets) < stock.logits.shape[1] / 4
    assert torch.nn.functional.cross_entropy(logits, targets).item() == pytest.approx(stock.loss.item(), abs=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_training_starts_an_answer_from_the_prompt_that_evaluation_gives(loaded, kind):
    forward, processor = loaded(kind)
    asked = encode_prompts(processor, ["Hello"], [[]])["input_ids"]
    row = forward.encoder.encode(OTHERS[0])
    assert row["input_ids"][row["labels"] == NO_LABEL].tolist() == asked[0].tolist()


@pytest.mark.parametrize("kind", ["qwen3_vl", "idefics3"])
@torch.no_grad()
def test_packed_equals_separate(loaded, kind):
    forward, _ = loaded(kind)
    together = [TWO_IMAGES, *OTHERS]
    logits, targets = forward.answer_logits(forward.row_of(together))
    separate = [forward.answer_logits(forward.row_of([each])) for each in together]
    torch.testing.assert_close(logits, torch.cat([each[0] for each in separate]), atol=1e-5, rtol=0)
    assert targets.tolist() == torch.cat([each[1] for each in separate]).tolist()
    assert why_not_to_pack(forward) is None


@pytest.mark.parametrize(
    ("kind", "packed"), [*((kind, False) for kind in KINDS), ("qwen3_vl", True), ("idefics3", True)]
)
def test_a_batchs_loss_and_gradients_are_those_of_its_samples_one_at_a_time(loaded, kind, packed):
    forward, _ = loaded(kind)
    together, weights = [OTHERS[0], TWO_IMAGES, OTHERS[1]], list(language_model_of(forward.network).parameters())
    logits, targets = forward.answer_logits(forward.row_of(together, packed=packed))
    ours = torch.nn.functional.cross_entropy(logits, targets)
    # The model's own positions, mask and loss, with none of ours.
    rows = [forward.encoder.encode(each) for each in together]
    stock = sum(forward.network(**row).loss * (row["labels"] != NO_LABEL).sum() for row in rows) / len(targets)
    assert ours.item() == pytest.approx(stock.item(), rel=1e-6)
    torch.testing.assert_close(*(torch.autograd.grad(each, weights) for each in (ours, stock)), atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["qwen3_vl", "idefics3"])
def test_sharing_images_saves_their_tokens_and_changes_no_gradient(loaded, kind):
    forward, _ = loaded(kind)
    again = [Sample("", each.images, (("Which <image>?", "that"),)) for each in (TWO_IMAGES, TWO_IMAGES, *OTHERS)]
    together = [TWO_IMAGES, *again[:3], *OTHERS, again[3]]
    shared, apart = (forward.row_of(together, share_images=shares) for shares in (True, False))
    measured = [(forward.encoder.measure(each), StreamPosition()) for each in together]
    tokens = shared["input_ids"].shape[1]
    assert apart["input_ids"].shape[1] - tokens == sum(measured[at][0].leading_tokens for at in (1, 2, 6)) > 0
    assert [len(list(steps_of(measured, room, 1, share_images=True))) for room in (tokens, tokens - 1)] == [1, 2]
    weights = list(language_model_of(forward.network).parameters())
    losses = [torch.nn.functional.cross_entropy(*forward.answer_logits(row)) for row in (shared, apart)]
    assert losses[0].item() == pytest.approx(losses[1].item(), rel=1e-6)
    torch.testing.assert_close(*(torch.autograd.grad(each, weights) for each in losses), atol=1e-5, rtol=0)


@pytest.mark.parametrize("kind", ["qwen3_vl", "idefics3"])
def test_the_check_finds_samples_that_attend_to_each_other(loaded, kind, monkeypatch):
    forward, _ = loaded(kind)
    row_of = forward.row_of

    def as_one_sample(each):
        return (row := row_of(each)) | {"sample_lengths": (row["input_ids"].shape[1],)}

    monkeypatch.setattr(forward, "row_of", as_one_sample)
    assert "changed with the sample before it" in why_not_to_pack(forward)


def test_qwen3_5_is_not_packed_without_its_kernels_and_would_leak(loaded, monkeypatch):
    forward, _ = loaded("qwen3_5")
    assert "only on a CUDA GPU" in why_not_to_pack(forward)
    row = forward.row_of([OTHERS[0], OTHERS[1]])
    first, total = forward.encoder.measure(OTHERS[0]).tokens, row["input_ids"].shape[1]
    assert row["seq_idx"].tolist() == [[0] * first + [1] * (total - first)]
    assert row["cu_seq_lens_q"].tolist() == [0, first, total]
    for module in (forward_module, packing):
        monkeypatch.setattr(module, "has_recurrent_layers", lambda network: False)
    assert "changed with the sample before it" in why_not_to_pack(forward)


def test_each_training_sample_comes_once_an_epoch_and_the_stream_resumes_anywhere(tmp_path, monkeypatch):
    release = small_release(tmp_path, scenes_per_shard=(90, 50, 3))  # with pairs that straddle row groups
    monkeypatch.setattr(samples, "BLOCKS_PER_WINDOW", 2)
    stream = list(stream_samples([release], 0, 2, StreamPosition()))
    ids, wanted = [sample.sample_id for sample, _ in stream], sorted(f"s{n}" for n in range(143) if n % 5 != 4)
    assert count_training_samples(release) == len(wanted)
    assert sorted(ids[: len(wanted)]) == sorted(ids[len(wanted) :]) == wanted
    assert ids[: len(wanted)] != ids[len(wanted) :]
    assert ids != [sample.sample_id for sample, _ in stream_samples([release], 1, 2, StreamPosition())]
    for sample, _ in stream:
        number = int(sample.sample_id[1:])
        assert sample.images == tuple(noise(number + view, (64 + 32 * view, 64)) for view in range(1 + number % 2))
        assert [answer for _, answer in sample.turns] == ["no", f"[[{number}, 1]]", f"[[{number}, 2]]"][
            : 1 + number % 3
        ]
    for index in range(0, len(stream), 37):
        assert list(stream_samples([release], 0, 2, stream[index][1])) == stream[index + 1 :]


def test_samples_of_one_image_can_be_streamed_together(tmp_path):
    scenes = [scene_of(f"scene{number}", {f"f{number}": noise(number)}) for number in range(6)]
    turns = [turn(f"s{n}", f"scene{n % 6}", [f"f{n % 6}"], f"Thing {n}?", "no", 0, "train") for n in range(24)]
    release = write_release(tmp_path / "mine", format_1_release(tmp_path / "stored"), [(turns, scenes)])
    stream = list(stream_samples([release], 0, 1, StreamPosition(), by_image=True))
    assert [len(list(same)) for _, same in itertools.groupby(stream, lambda each: each[0].images)] == [4] * 6
    assert list(stream_samples([release], 0, 1, stream[9][1], by_image=True)) == stream[10:]


def test_steps_fill_packs_in_order_and_pass_over_what_is_too_long():
    lengths = [6, 4, 7, 11, 3, 9, 2, 12]
    stream = [(MeasuredSample(None, tokens, 1), StreamPosition(passed=n)) for n, tokens in enumerate(lengths, 1)]
    first, second = steps_of(stream, pack_tokens=10, packs_per_step=2)
    assert [[[each.tokens for each in pack] for pack in step.packs] for step in (first, second)] == [
        [[6, 4], [7, 3]],
        [[9], [2]],
    ]
    assert (first.end.passed, second.end.passed) == (5, 8)
    shares = [first.passes_of(rank, 3, 10, packed=True) for rank in range(3)]
    assert [[[each.tokens for each in row] for row in share] for share in shares] == [[[6, 4]], [[7, 3]], [[]]]


@pytest.mark.parametrize(("ranks", "passes"), [(1, 17), (7, 3), (8, 3)])
def test_padded_batches_take_few_passes_that_fit_in_a_packs_memory(ranks, passes):
    draw = random.Random(0)
    lengths = [draw.choice([320, 400, 700, 2100]) + draw.randrange(200) for _ in range(400)]
    stream = [(MeasuredSample(number, tokens, 1), StreamPosition()) for number, tokens in enumerate(lengths)]
    step = next(steps_of(stream, pack_tokens=16_384, packs_per_step=16))
    shares = [step.passes_of(rank, ranks, 16_384, packed=False) for rank in range(ranks)]
    assert {len(share) for share in shares} == {passes}
    batches = [batch for share in shares for batch in share if batch]
    assert sorted(each.sample for batch in batches for each in batch) == [each.sample for each in step.samples]
    sizes = [len(batch) * max(each.tokens for each in batch) for batch in batches]
    assert max(sizes) <= 16_384 and sum(sizes) < 1.15 * sum(each.tokens for each in step.samples)


def test_a_step_of_one_sample_leaves_the_other_rank_a_pass_to_fill():
    step = Step([[only := MeasuredSample(None, 10, 1)]], StreamPosition())
    assert [step.passes_of(rank, 2, 10, packed=False) for rank in (0, 1)] == [[[only]], [[]]]


@pytest.mark.parametrize(("max_steps", "total_steps"), [(None, 250), (150, 150), (9999, 250)])
def test_the_default_schedule_is_the_papers(max_steps, total_steps):
    recipe, earlier = TrainingRecipe(max_steps=max_steps), []
    for step in range(1, total_steps + 1):
        cosine = (1 + math.cos(math.pi * (step - 50) / (total_steps - 50))) / 2
        expected = 1e-5 * step / 50 if step <= 50 else 1e-7 + (1e-5 - 1e-7) * cosine
        assert learning_rate(recipe, earlier, 140 * step, 140 * 250) == pytest.approx(expected)
        earlier.append(StepLog.model_construct(samples=140))


def test_mixed_releases_are_interleaved_and_whole(tmp_path):
    releases = [small_release(tmp_path / "a"), small_release(tmp_path / "b", (9,))]
    origins = [sample.shard.parent for sample, _ in stream_samples(releases, 0, 1, StreamPosition())]
    assert [origins.count(each) for each in releases] == [11, 8]
    assert len(set(origins[:8])) == 2


def test_the_default_recipe_hashes_as_it_did_before_it_had_a_loss_or_image_sizes():
    assert digest(TrainingSettings(min_pixels=None, max_pixels=None).recipe()) == "61ef66bb6b75493d5d87535f"
    assert TrainingSettings(loss="square").recipe()["loss"] == "square"
