"""From a stage's settings to its pinned models, its identity in the lake, and a function that runs it."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from groundmill.errors import BadInput
from groundmill.models import ModelRef, pin
from groundmill.records import EpisodeLabels
from groundmill.settings.operating import VllmSettings
from groundmill.settings.profiles import ORIGINAL_BACKENDS, SMALL_VLM, stage_settings
from groundmill.settings.schema import StageSettings
from groundmill.settings.workspace import Workspace

StageFunction = Callable[[EpisodeLabels, str], None]  # fills in the labels; the string is the stage's key

# Imported only inside an actor, because most of them import torch.
_CLASSES = {
    ("vocabulary", "vlm"): "groundmill.annotators.vlm_backends:VlmLister",
    ("detect", "detr"): "groundmill.annotators.detr:DetrDetector",
    ("detect", "grounding-dino"): "groundmill.annotators.grounding_dino:GroundingDinoDetector",
    ("detect", "groundingdino-py"): "groundmill.annotators.original_grounding_dino:OriginalGroundingDinoDetector",
    ("segment", "segment-anything"): "groundmill.annotators.original_sam:OriginalSamSegmenter",
    ("segment", "sam"): "groundmill.annotators.sam:SamSegmenter",
    ("segment", "sam3-tracker"): "groundmill.annotators.sam3:Sam3Segmenter",
    ("recognise", "vlm"): "groundmill.annotators.vlm_backends:CropNamer",
    ("recognise", "sam3"): "groundmill.annotators.sam3:Sam3Recogniser",
    ("verify", "vlm"): "groundmill.annotators.vlm_backends:VlmVerifier",
}


@dataclass(frozen=True)
class StageSpec:
    """All that an actor needs to run a stage."""

    stage: str
    settings: StageSettings
    model: ModelRef | None
    proposals_model: ModelRef | None
    vllm: VllmSettings | None = None  # each of its actors then starts a replica

    @property
    def models(self) -> list[ModelRef]:
        return [model for model in (self.model, self.proposals_model) if model]

    @property
    def loads_weights(self) -> bool:
        return bool(self.models) and not self.settings.urls

    @property
    def needs_actor(self) -> bool:
        return self.settings.backend != "instruction"

    @property
    def identity(self) -> list[object]:
        """Whatever changes the stage's output. Batch size, replicas, URLs and a folder's path do not."""
        revisions = [str(model) if self.settings.urls else model.revision for model in self.models]
        max_boxes = self.settings.max_boxes if self.stage in ("detect", "recognise") else None
        # Left out when unset, so that stored keys stay valid.
        optional = filter(None, ["vllm" if self.vllm else None, self.settings.precision])
        return [self.settings.backend, revisions, self.settings.image_size_px, max_boxes, *optional]


def stage_spec(workspace: Workspace, stage: str, *, download: bool) -> StageSpec:
    settings = stage_settings(workspace.settings, stage)
    if ":" in settings.backend:
        try:
            pkgutil.resolve_name(settings.backend)
        except (ImportError, AttributeError, ValueError) as error:
            raise BadInput(f"stages.{stage}.backend: {settings.backend!r} cannot be imported ({error}).") from error

    def pinned(name: str | None, revision: str | None, is_file: bool = False) -> ModelRef | None:
        if name and settings.urls:  # a server does not say which weights it runs
            return ModelRef(name, revision or "served")
        return pin(workspace.resolve_model(name), revision, download=download, is_file=is_file) if name else None

    model = pinned(settings.model, settings.revision, settings.backend in ORIGINAL_BACKENDS.values())
    if settings.python:
        settings = settings.model_copy(update={"python": workspace.resolve_program(settings.python)})
    has_own_urls = "urls" in getattr(workspace.settings.stages, stage).model_fields_set
    if vllm := workspace.settings.vllm if settings.backend == "vlm" and not has_own_urls else None:
        vllm = vllm.model_copy(update={"command": workspace.resolve_program(vllm.command)})
    return StageSpec(stage, settings, model, pinned(settings.proposals_model, None), vllm)


def check_reachable(spec: StageSpec) -> None:
    if spec.model and spec.settings.urls:
        from groundmill.vlm.served import check_server

        try:
            check_server(spec.model.name, spec.settings.urls, spec.settings.api_key_env)
        except BadInput as error:
            raise BadInput(f"stages.{spec.stage}: {error}") from error


def load_stage(spec: StageSpec) -> StageFunction:
    from groundmill.annotators import stages

    settings = spec.settings
    backend: Any = None
    if spec.needs_actor:
        class_path = _CLASSES.get((spec.stage, settings.backend), settings.backend)
        backend = pkgutil.resolve_name(class_path)(settings, spec.model)
    if spec.stage != "detect":
        run: Any = stages.list_vocabulary if spec.stage == "vocabulary" else getattr(stages, spec.stage)
        options = {"is_weak": True} if settings.model == SMALL_VLM and spec.stage != "vocabulary" else {}
        return lambda labels, key: run(labels, backend, **options)
    proposer = None
    if spec.proposals_model:
        from groundmill.annotators.sam import SamProposer

        proposer = SamProposer(settings, spec.proposals_model)
    return lambda labels, key: stages.detect(labels, backend, proposer, settings.max_boxes, key)
