"""`merge`, which needs no workspace."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from groundmill.cli.options import argument, option
from groundmill.errors import BadInput
from groundmill.settings.training import MergeSettings
from groundmill.settings.yaml_files import validate


class Method(StrEnum):
    average = "average"
    tsvm = "tsvm"
    wudi = "wudi"


def merge(
    experts: Annotated[list[str], argument("EXPERT...", "Folders or hub ids.")],
    base: Annotated[str, option("B", "The model that they were all tuned from.")],
    method: Annotated[Method, typer.Option(help="How to merge the layers' matrices. The rest is averaged.")],
    out: Annotated[Path, option("DIR", "A new or empty folder.")],
    tsvm_scale: Annotated[float | None, option("A", "Times TSV-M's update. [default: 1]")] = None,
    wudi_steps: Annotated[int | None, option("N", "[default: 1000]")] = None,
    wudi_learning_rate: Annotated[float | None, option("R", "[default: 1e-5]")] = None,
    wudi_start: Annotated[str | None, option("mean|sum", "Of the updates. [default: mean]")] = None,
) -> None:
    """Merge transformers checkpoints without any data. Prints the merged model's folder."""
    from groundmill.models.refs import ModelRef, best_device, pin
    from groundmill.training.merging.job import Merge, check_destination

    wudi = {"wudi_steps": wudi_steps, "wudi_learning_rate": wudi_learning_rate, "wudi_start": wudi_start}
    given = {"tsvm_scale": tsvm_scale, **wudi}
    if unused := [name for name, value in given.items() if value is not None and not name.startswith(method)]:
        raise BadInput(f"--{unused[0].replace('_', '-')} does nothing with --method {method}.")
    settings, destination = validate(MergeSettings, given, "merge"), out.expanduser().absolute()

    def pinned(name: str) -> ModelRef:
        path = Path(name).expanduser()
        is_path = path.exists() or path.is_absolute() or name.startswith(".") or len(path.parts) > 2
        return pin(str(path.resolve()) if is_path else name, None, download=True)

    check_destination(destination)
    job = Merge(pinned(base), [pinned(each) for each in experts], method.value, settings, destination)
    from groundmill.training.merging.merge import run_merge

    run_merge(job, "cuda" if best_device() == "cuda" else "cpu")
    print(destination)
