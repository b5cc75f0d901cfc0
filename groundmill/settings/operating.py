"""The `backfill`, `cluster` and `vllm` settings. docs/reference/settings.md explains them."""

from pydantic import Field, field_validator

from groundmill.settings.base import StrictModel, Text, Texts


class BackfillSettings(StrictModel):
    cron: Text = "0 2 * * *"
    timezone: Text = "UTC"
    watch: Texts = ()  # folders of datasets
    settle_s: float = Field(default=30, ge=0, le=3600)  # what changes within this is still being written
    max_hours: float | None = Field(default=None, gt=0)
    gpus: int | None = Field(default=None, ge=1)  # at most
    max_attempts: int = Field(default=3, ge=1)  # at an episode that keeps failing

    @field_validator("watch")
    @classmethod
    def _only_folders(cls, watched: tuple[str, ...]) -> tuple[str, ...]:
        if url := next((each for each in watched if "://" in each), None):
            raise ValueError(f"{url} is not a folder")
        return watched


class ClusterSettings(StrictModel):
    modules: Texts = ()  # your own backends and readers, as files or folders, to be sent to every node


class VllmSettings(StrictModel):
    command: Text  # the `vllm` program of its own environment
    arguments: Texts = ()  # after groundmill's own, so that they win
    start_timeout_s: float = Field(default=900, gt=0)
    episodes_at_once: int = Field(default=8, ge=1)  # for each replica
