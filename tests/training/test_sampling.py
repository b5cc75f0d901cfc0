"""Batched sampling beside the plain way: one question at a time, with no padding and no cache."""

import pytest
import torch

from groundmill.models.vlm.prompting import load_processor
from groundmill.settings.training import TrainingSettings
from groundmill.training.data.samples import Sample
from groundmill.training.data.tokenise import continued
from groundmill.training.forward import Forward
from groundmill.training.model import load_base, prepare_for_training
from groundmill.training.sampling import sample_replies
from tests.support.tiny_vlms import KINDS, save_tiny_vlm
from tests.support.trainings import CPU, noise

SAMPLES = [
    Sample("one", (noise(0),), (("Where?", ""),)),
    Sample("two", (noise(1, (64, 128)), noise(2)), (("Where is it in the second image?", ""),)),
    Sample("long", (noise(3, (32, 32)),), (("How many cups and plates are there on the table?", ""),)),
]
STOP_IDS = range(60)  # so many that replies end at different lengths
GRPO = {"group_size": 3, "max_tokens": 5, "temperature": 0.7}


def plain_replies(forward, sample, seed):
    prompt, generator = forward.encoder.first_prompts([sample]), torch.Generator().manual_seed(seed)
    config, stop_ids = forward.network.config, {*STOP_IDS, forward.processor.tokenizer.eos_token_id}
    banned = [getattr(config, f"{name}_token_id", config.image_token_id) for name in ("image", "video", "vision_start")]
    going = replies = [[] for _ in range(GRPO["group_size"])]
    while going:
        rows = [continued(prompt, reply, reply) if reply else prompt for reply in going]
        logits = torch.stack([forward.network(**row).logits[0, -1] for row in rows])
        logits[:, banned] = -torch.inf
        drawn = (logits / GRPO["temperature"]).softmax(-1).multinomial(1, generator=generator)
        for reply, token in zip(going, drawn, strict=True):
            reply.append(token.item())
        going = [reply for reply in going if reply[-1] not in stop_ids and len(reply) < GRPO["max_tokens"]]
    return list(map(tuple, replies))


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_reads_each_prompt_once_and_draws_the_replies_of_each_question_alone(kind, tmp_path):
    base, settings = save_tiny_vlm(kind, tmp_path), TrainingSettings(grpo=GRPO)
    prepare_for_training(network := load_base(base, torch.float32, CPU), settings, CPU)
    network.generation_config.eos_token_id = list(STOP_IDS)
    forward, shapes = Forward(network, load_processor(base.folder()), CPU), []
    network.register_forward_pre_hook(lambda _, __, given: shapes.append(given["input_ids"].shape), with_kwargs=True)
    groups = sample_replies(forward, SAMPLES, [0, 1, 2], settings)
    lengths = [len(reply) for group in groups for reply in group]
    assert len(set(lengths)) > 2 and shapes[0][0] == len(SAMPLES)
    assert shapes[1:] == [(sum(each > done for each in lengths), 1) for done in range(1, max(lengths))]
    assert sample_replies(forward, SAMPLES, [0, 1, 2], settings.model_copy(update={"pack_tokens": 16})) == groups
    with torch.no_grad():
        assert groups == [plain_replies(forward, sample, seed) for seed, sample in enumerate(SAMPLES)]
