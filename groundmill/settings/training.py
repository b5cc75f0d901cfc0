"""The `training` and `evaluation` settings. docs/reference/settings.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from groundmill.settings.base import StrictModel, Text

MergeMethod = Literal["average", "tsvm", "wudi"]
Beta = Annotated[float, Field(ge=0, lt=1)]
Precision = Literal["bf16", "fp32"]
PixelRange = tuple[int | None, int | None]  # the least and the most that an image is scaled to. None: the model's own.
Layer = Annotated[int, Field(ge=0)]
LayerRange = tuple[Layer, Layer]  # the first and the last, from 0
PIXELS_PER_TOKEN = 32 * 32  # in Qwen3.5 and Qwen3-VL


class TrainingRecipe(StrictModel):
    """Everything that decides the trained weights, but for the data and the base. Most defaults are the paper's."""

    learning_rate: float = Field(default=1e-5, gt=0, le=1)
    final_learning_rate: float = Field(default=1e-7, ge=0, le=1)
    warmup_steps: int = Field(default=50, ge=0)
    betas: tuple[Beta, Beta] = (0.9, 0.95)
    epsilon: float = Field(default=1e-8, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    max_gradient_norm: float | None = Field(default=1.0, gt=0)  # None: no clipping
    pack_tokens: int = Field(default=16_384, ge=16)
    packs_per_step: int = Field(default=16, ge=1)
    epochs: int = Field(default=1, ge=1)
    max_steps: int | None = Field(default=None, ge=1)
    lora_rank: int | None = Field(default=None, ge=1)  # None: the whole language model is trained
    trained_layers: LayerRange | None = None  # None: all of them, and without LoRA the embeddings and the head
    guided_layers: LayerRange | None = None
    share_images: bool = False
    precision: Precision | None = None
    seed: int = Field(default=0, ge=0)
    loss: Literal["token", "square"] = "token"
    # Qwen's own range makes a small robot frame 64 tokens and a photograph 12,000. A 1080p frame fits in this one.
    min_pixels: int | None = Field(default=256 * PIXELS_PER_TOKEN, ge=PIXELS_PER_TOKEN)
    max_pixels: int | None = Field(default=2048 * PIXELS_PER_TOKEN, ge=PIXELS_PER_TOKEN)

    @model_validator(mode="after")
    def _check_pixels(self) -> Self:
        if self.min_pixels and self.max_pixels and self.min_pixels > self.max_pixels:
            raise ValueError(f"min_pixels ({self.min_pixels:,}) is more than max_pixels ({self.max_pixels:,})")
        return self

    @model_validator(mode="after")
    def _check_layers(self) -> Self:
        trained, guided = self.trained_layers, self.guided_layers
        if any(layers and layers[0] > layers[1] for layers in (trained, guided)):
            raise ValueError("give layers as [first, last], such as [15, 27]")
        if trained and guided and not trained[0] < guided[0] <= guided[1] <= trained[1]:
            raise ValueError("guided_layers must be among trained_layers, and come after the first of those")
        return self

    @property
    def pixels(self) -> PixelRange:
        return self.min_pixels, self.max_pixels


class GrpoSettings(StrictModel):
    learning_rate: float = Field(default=1e-6, gt=0, le=1)
    max_questions: int = Field(default=100_000, ge=1)
    questions_per_step: int = Field(default=64, ge=1)
    group_size: int = Field(default=8, ge=2)  # replies to each question
    updates_per_step: int = Field(default=2, ge=1)  # with one, no ratio leaves 1 and the clip does nothing
    clip: float = Field(default=0.2, gt=0, lt=1)
    temperature: float = Field(default=1.0, gt=0)
    max_tokens: int = Field(default=128, ge=1)


class MergeSettings(StrictModel):
    """The defaults are ACE-Brain-0's."""

    tsvm_scale: float = Field(default=1.0, gt=0)
    wudi_steps: int = Field(default=1000, ge=1)
    wudi_learning_rate: float = Field(default=1e-5, gt=0)
    wudi_start: Literal["mean", "sum"] = "mean"

    def of_method(self, method: MergeMethod) -> dict[str, Any]:
        return {name: value for name, value in self.model_dump().items() if name.startswith(method)}


class TrainingSettings(TrainingRecipe):
    """What is left unset comes from the profile."""

    model: Text = "Qwen/Qwen3.5-9B"
    revision: Text | None = None
    on_release: bool = True
    deployment: Text | None = None  # FLOW/NAME, run in place of fine-tune/on-release
    gpus: int | None = Field(default=None, ge=0)  # at most; None: all that the cluster has
    cpu_workers: int = Field(default=1, ge=1)  # where no GPU is used
    packing: bool = True
    activation_checkpointing: bool = True
    checkpoint_every_steps: int = Field(default=200, ge=1)
    grpo: GrpoSettings = GrpoSettings()
    merge: MergeSettings = MergeSettings()

    def recipe(self) -> dict[str, Any]:
        """A run's folder is named by its hash, so newer keys stay out where they do nothing: earlier runs are found."""
        idle: dict[str, object] = {"loss": "token", "min_pixels": None, "max_pixels": None}
        idle |= {"trained_layers": None, "guided_layers": None, "share_images": False}
        fields = TrainingRecipe.model_fields.keys() - {name for name in idle if getattr(self, name) == idle[name]}
        return self.model_dump(mode="json", include=set(fields))


class EvaluationSettings(StrictModel):
    # What each trained model is scored on, besides its release's held-out split. None: the benchmark's hub copy.
    benchmarks: dict[Text, Text | None] = Field(default_factory=dict)
    max_held_out_questions: int = Field(default=1000, ge=1)
    batch_size: int = Field(default=16, ge=1)
    precision: Precision | None = None
    lmms_eval_python: Text | None = None
