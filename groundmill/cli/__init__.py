"""The `groundmill` command. Each command imports all but the settings when it runs, so that `--help` is quick."""

import os
import sys
from contextlib import redirect_stdout, suppress
from itertools import pairwise
from pathlib import Path

import typer

from groundmill.cli import (
    add,
    annotate,
    browse,
    demo,
    doctor,
    eval,
    export,
    hold_out,
    inspect,
    lake,
    measure,
    merge,
    reject,
    release,
    review,
    serve,
    show,
    train,
)
from groundmill.errors import GroundmillError
from groundmill.lake.disks import naming_full_disk
from groundmill.settings.workspace import Workspace, workspace_folder
from groundmill.util.progress import PrintableStream

app = typer.Typer(
    help="Robot recordings in, audited pointing data out. The workspace is this folder, or GROUNDMILL_WORKSPACE.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    inspect.inspect,
    add.add,
    annotate.annotate,
    annotate.status,
    release.release,
    release.audit,
    export.export,
    export.export_labels,
    release.diff,
    browse.browse,
    show.show,
    reject.reject,
    lake.sql,
    measure.measure,
    measure.calibrate,
    train.train,
    merge.merge,
    hold_out.hold_out,
    serve.serve,
    serve.deploy,
    doctor.doctor,
    lake.gc,
    lake.take_over,
):
    app.command()(command)
app.command("eval")(eval.evaluate)
app.add_typer(review.app, name="review")
app.add_typer(train.study_app, name="study")


def _folders_written() -> list[Path]:
    import platformdirs
    from huggingface_hub import constants

    words = [word for argument in sys.argv for word in argument.split("=", 1)]
    folders = [Path(value).absolute() for option, value in pairwise(words) if option == "--out"]
    with suppress(GroundmillError):
        folders.append(Workspace.open().lake_folder)
    prefect_home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect").expanduser()
    caches = Path(constants.HF_HOME), platformdirs.user_cache_path("groundmill")
    return [*folders, workspace_folder(), *caches, prefect_home]


def main() -> None:
    try:
        with redirect_stdout(PrintableStream(sys.stdout)), naming_full_disk(_folders_written):
            app(prog_name="groundmill")
    except (GroundmillError, OSError) as error:  # OSError: a full disk, a folder that is read-only
        print(f"groundmill: {error}", file=sys.stderr)
        sys.exit(getattr(error, "exit_status", 1))
    except Exception as error:
        # Arrow and DuckDB name the file that they cannot read. Matched by module, since importing them is slow.
        if not type(error).__module__.startswith(("pyarrow", "duckdb", "_duckdb")):
            raise
        print(f"groundmill: The lake or a release is damaged: {str(error).splitlines()[0]}", file=sys.stderr)
        sys.exit(1)
