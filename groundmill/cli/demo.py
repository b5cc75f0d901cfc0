"""`demo`."""

import shutil
from pathlib import Path

import groundmill
from groundmill.cli.release import run_release
from groundmill.settings.workspace import SETTINGS_FILE, Workspace, workspace_folder
from groundmill.util.progress import log

DEMO_FOLDER = "groundmill-demo"
TRAINING_STEPS = 3
_SETTINGS = """\
profile: cpu
datasets:
  - name: tabletop
    path: recordings/tabletop
keyframes:
  budget: 2  # the first and last frame of two episodes and two cameras: eight frames
"""


def demo() -> None:
    """Run the whole job on the bundled sample, in ./groundmill-demo. Prints the path of the report."""

    folder = workspace_folder() / DEMO_FOLDER
    if not (folder / SETTINGS_FILE).exists():
        recordings = Path(groundmill.__file__).parent / "demo_data" / "tabletop"
        shutil.copytree(recordings, folder / "recordings" / "tabletop", dirs_exist_ok=True)
        (folder / SETTINGS_FILE).write_text(_SETTINGS)
    log(f"The demo's workspace is {folder}. A first run downloads 2.2 GB of models and takes a few minutes.")
    report = run_release(Workspace.open(folder, "cpu"), "1.5m", annotate_first=True, train=False)
    from groundmill.flows.fine_tune import fine_tune

    fine_tune("1.5m", str(folder), "cpu", max_steps=TRAINING_STEPS, evaluate=False)
    log(f"Those {TRAINING_STEPS} training steps only show the path: a model learns nothing from so few.")
    print(report)
