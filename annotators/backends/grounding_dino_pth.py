"""Grounding DINO from an original `.pth` checkpoint. `groundingdino-py` needs transformers 4, so a child runs it."""

import base64
import contextlib
import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image

from groundmill.annotators.backends import _grounding_dino_server
from groundmill.annotators.backends.grounding_dino import DUPLICATE_IOU, PhraseDetector, captions_for, named_boxes
from groundmill.annotators.interfaces import DetectorSettings, Found, with_absorbers, without_duplicates
from groundmill.errors import BadInput, GroundmillError
from groundmill.models.refs import ModelRef, best_device
from groundmill.records.labels import Term
from groundmill.settings.base import Text
from groundmill.util.child_process import ChildProcess
from groundmill.util.text_files import read_text

MAX_TOKENS = 256
BERT = ModelRef("google-bert/bert-base-uncased", "86b5e0934494bd15c9632b12f734a8a67f723594")
BERT_TOKENS = 30522


def _tokenizer(checkpoint: Path) -> Any:
    """A checkpoint holds BERT's weights but not its vocabulary."""
    from huggingface_hub import hf_hub_download
    from transformers import BertTokenizer

    path = checkpoint.with_name("vocab.txt")
    if not path.is_file():
        try:  # given a commit, the client asks the hub only for what it has not cached
            path = Path(hf_hub_download(BERT.name, path.name, revision=BERT.revision))
        except Exception as error:  # the hub client lets its HTTP library's errors through, besides its own
            raise BadInput(f"The vocab.txt of {BERT.name} could not be downloaded: put a copy at {path}.") from error
    tokens = read_text(path).splitlines()
    ids = {token: index for index, token in enumerate(tokens)}
    if len(tokens) != BERT_TOKENS or not _grounding_dino_server.DELIMITER_IDS.items() <= ids.items():
        raise BadInput(f"{path} is not the vocabulary of {BERT.name}.")
    return BertTokenizer(vocab=ids)


class _Child(ChildProcess):
    """One run of `_grounding_dino_server`, which describes the messages."""

    def __init__(self, python: str, checkpoint: str) -> None:
        import torch

        # -I keeps PYTHONPATH, which may lead to transformers 5, and the script's neighbours out of its imports.
        command = [python, "-I", _grounding_dino_server.__file__, checkpoint, best_device()]
        environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": str(torch.get_num_threads())}
        super().__init__(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        try:
            self._reply()
        except GroundmillError as error:
            self.stop()
            raise BadInput(str(error)) from error

    def ask(self, request: dict[str, Any]) -> dict[str, Any]:
        with contextlib.suppress(BrokenPipeError):  # the missing reply will tell
            self.process.stdin.write(json.dumps(request).encode() + b"\n")
            self.process.stdin.flush()
        return self._reply()

    def _reply(self) -> dict[str, Any]:
        # The interpreter's start-up, or a wrapper around it, may print before the script takes over its output.
        line = next((line for line in self.process.stdout if line.startswith(b"{") and line.endswith(b"}\n")), None)
        if line is None:
            status, last_line = self.process.wait(), self.log_tail().rpartition("\n")[2]
            raise GroundmillError(f"{self.process.args[0]} ended with status {status}. {last_line}".strip())
        reply = json.loads(line)
        if "error" in reply:
            raise GroundmillError(reply["error"])
        return reply


class OriginalGroundingDinoDetector(PhraseDetector):
    name = "groundingdino-py"
    model_is_file = True
    operating_settings = ("python",)

    class Settings(DetectorSettings):
        python: Text  # the interpreter of an environment with groundingdino-py
        gpu_share: float = 0.33

    def __init__(self, settings: Settings, model: ModelRef) -> None:
        super().__init__(settings, model)
        self._python, self._checkpoint = settings.python, model.folder()
        self._tokenizer = _tokenizer(Path(self._checkpoint))
        self._child = _Child(self._python, self._checkpoint)

    def detect(self, images: Sequence[Image.Image], terms: Sequence[Term]) -> list[list[Found]]:
        return [self._boxes(image, with_absorbers(terms)) for image in images]

    def _boxes(self, image: Image.Image, terms: Sequence[Term]) -> list[Found]:
        import torch

        if not self._child.is_running:  # killed for memory, say: that costs one episode and not the rest
            self._child = _Child(self._python, self._checkpoint)
        pixels = {"size": image.size, "rgb_base64": base64.b64encode(image.tobytes()).decode()}
        found = []
        for caption in captions_for(terms, self._tokenizer, MAX_TOKENS):
            reply = self._child.ask(pixels | {"token_ids": caption.token_ids})
            logits, boxes = torch.tensor(reply["token_logits"]), torch.tensor(reply["unit_cxcywh"])
            found += named_boxes(logits, boxes, caption, image.size)
        return without_duplicates(found, DUPLICATE_IOU)
