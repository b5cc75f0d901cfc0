"""python -m groundmill.simulator OUT_DIR [--episodes N | --stills N] [--seed S]"""

import argparse
import logging
from pathlib import Path


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m groundmill.simulator", description="Simulate a LeRobot dataset with exact ground truth."
    )
    parser.add_argument("out_dir", type=Path, help="a new or empty folder")
    what = parser.add_mutually_exclusive_group()
    what.add_argument("--episodes", type=int, default=2, help="how many to make (default: %(default)s)")
    what.add_argument("--stills", type=int, help="make this many images of crowded tables instead, in COCO format")
    parser.add_argument("--seed", type=int, default=0, help="decides the things and layouts (default: %(default)s)")
    arguments = parser.parse_args()
    for option in ("episodes", "stills"):
        if (count := getattr(arguments, option)) is not None and count < 1:
            parser.error(f"--{option} must be at least 1")
    if arguments.out_dir.exists() and (not arguments.out_dir.is_dir() or any(arguments.out_dir.iterdir())):
        parser.error(f"{arguments.out_dir} is not an empty folder; remove it or choose another")
    if arguments.seed < 0:
        parser.error("--seed must not be negative")
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    try:
        from groundmill.simulator import dataset  # here, so that --help works without pybullet
    except ModuleNotFoundError as error:
        parser.error(f"the simulator needs {error.name}, which is not installed")
    try:
        if arguments.stills:
            dataset.write_stills(arguments.out_dir, arguments.stills, arguments.seed)
        else:
            dataset.write_dataset(arguments.out_dir, arguments.episodes, arguments.seed)
    except OSError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
