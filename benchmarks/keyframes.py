"""Fetching a LeRobot dataset's keyframes, beside decoding its whole videos, and beside LeRobot's own video reader."""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import av

from groundmill.annotators.keyframes.from_actions import keyframes_of
from groundmill.settings.schema import DatasetSettings, KeyframeSettings
from groundmill.sources import open_source
from groundmill.sources.files import video
from groundmill.sources.recordings.lerobot import rows, videos

REPEATS = 3
# What LeRobotDataset calls for each camera of an item. It refuses datasets of v2, so the call is made directly.
_LEROBOT = """
import json, sys, time
from lerobot.datasets.video_utils import _default_decoder_cache, decode_video_frames
wanted, backend = json.load(sys.stdin), sys.argv[1]
def once():
    _default_decoder_cache.clear()  # as ours are: a factory opens each video once
    started_s = time.monotonic()
    for path, times_s in wanted:
        for time_s in times_s:
            decode_video_frames(path, [time_s], 0.02, backend)
    return time.monotonic() - started_s
print(min(once() for _ in range(int(sys.argv[2]))))
"""


def best_s(function: Callable[[], object]) -> float:
    times_s = []
    for _ in range(REPEATS):
        video._frame_index.cache_clear()
        for cached in (rows._read_columns, rows._shares_in, rows._has_language, videos.rate_and_duration_s):
            cached.cache_clear()
        started_s = time.monotonic()
        function()
        times_s.append(time.monotonic() - started_s)
    return min(times_s)


def main(path: Path, lerobot_python: str | None) -> None:
    source, wanted = open_source(DatasetSettings(name="timed", path=str(path))), []
    for episode in filter(source.reader.is_present, source.episodes()):
        recording = source.read(episode)
        indices = [each.frame_index for each in keyframes_of(source, episode, recording, KeyframeSettings())]
        wanted += [
            (episode, camera, path / source.picture_path(episode, camera, 0), indices) for camera in recording.cameras
        ]

    def decode_whole() -> None:
        for _, _, file, indices in wanted:
            with av.open(file) as container:
                container.streams.video[0].thread_type = "AUTO"
                [frame.to_image() for index, frame in enumerate(container.decode(video=0)) if index in indices]

    ours_s, whole_s = (
        best_s(lambda: [source.pictures(e, c, indices) for e, c, _, indices in wanted]),
        best_s(decode_whole),
    )
    with av.open(wanted[0][2]) as container:
        stream = container.streams.video[0]
        fps, kind = (
            float(stream.average_rate),
            f"{stream.codec.name}, {stream.width} x {stream.height}, {stream.frames} frames",
        )
    print(f"{path.name} ({kind}, {fps:g} fps): {sum(len(each[3]) for each in wanted)} keyframes in {ours_s:.2f} s")
    print(f"  whole videos: {whole_s:.2f} s, {whole_s / ours_s:.1f} times as long")
    request = json.dumps([(str(file), [index / fps for index in indices]) for _, _, file, indices in wanted])
    for backend in ("torchcodec", "pyav") if lerobot_python else ():
        command = [lerobot_python, "-c", _LEROBOT, backend, str(REPEATS)]
        ran = subprocess.run(command, input=request, text=True, capture_output=True, check=False)
        if ran.returncode:
            print(f"  LeRobot with {backend} does not run: {ran.stderr.strip().splitlines()[-1][:200]}")
        else:
            print(
                f"  LeRobot with {backend}: {float(ran.stdout):.2f} s, {float(ran.stdout) / ours_s:.1f} times as long"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+", help="with a video file for each episode and camera")
    parser.add_argument("--lerobot-python", help="of an environment that has lerobot")
    arguments = parser.parse_args()
    for each in arguments.datasets:
        main(each.absolute(), arguments.lerobot_python)
