"""Which of a dataset's episodes and cameras its settings ask for."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from groundmill.errors import BadInput
from groundmill.settings.schema import DatasetSettings
from groundmill.sources.base import Reader
from groundmill.util.progress import log

REMOTE_EPISODES_SHOWN = 5


def chosen_episodes(reader: Reader) -> list[str]:
    settings, listed = reader.settings, reader.episodes()
    known = set(listed)
    # A skip that matches nothing would let a held-out episode into training without a word.
    for setting in ("episodes", "skip_episodes"):
        for pattern in getattr(settings, setting) or ():
            if pattern not in known and not any(map(_matcher([pattern]), listed)):
                hint = f"Its ids look like {listed[0]!r}; list several as [a, b]." if listed else ""
                problem = f"`{setting}` has {pattern!r}, which matches no episode"
                raise BadInput(f"Dataset {settings.name}: {problem}. {hint}")
    return filter_episodes(listed, settings, reader.is_present)


def first_few_if_remote(reader: Reader, episodes: list[str]) -> list[str]:
    """For a look at a dataset, where reading every episode could be a download of them all."""
    if not reader.files.is_remote or reader.settings.max_episodes or len(episodes) <= REMOTE_EPISODES_SHOWN:
        return episodes
    few = list(itertools.islice(filter(reader.is_present, episodes), REMOTE_EPISODES_SHOWN)) or episodes[:1]
    log(f"Of {len(episodes):,} remote episodes, {len(few)} are read. For more, give --max-episodes or --json.")
    return few


def filter_episodes(listed: Iterable[str], settings: DatasetSettings, is_present: Callable[[str], bool]) -> list[str]:
    chosen, present = [], 0
    is_wanted, is_skipped = _matcher(settings.episodes or ()), _matcher(settings.skip_episodes or ())
    for episode in listed:
        if present == settings.max_episodes:
            break
        if (settings.episodes is None or is_wanted(episode)) and not is_skipped(episode):
            chosen.append(episode)
            present += settings.max_episodes is not None and is_present(episode)
    return chosen


def _matcher(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Plain ids are looked up, since `hold-out` may list thousands."""
    plain = {each for each in patterns if not re.fullmatch(r"\d+ *- *\d+|.*[*?[].*", each, re.DOTALL)}
    numbers, others = {int(each) for each in plain if each.isdecimal()}, set(patterns) - plain
    return lambda episode: (
        episode in plain
        or (episode.isdecimal() and int(episode) in numbers)
        or any(_is_episode(episode, pattern) for pattern in others)
    )


def _is_episode(episode: str, pattern: str) -> bool:
    if (span := re.fullmatch(r"(\d+) *- *(\d+)", pattern)) and episode.isdecimal():
        return int(span[1]) <= int(episode) <= int(span[2])
    return episode == pattern or fnmatchcase(episode, pattern)


def is_camera(camera: str, patterns: Iterable[str] | None) -> bool:
    """By full name, by a pattern, or by the last part: `top` means `observation.images.top`."""
    short = re.split(r"[./]", camera)[-1]
    return any(pattern in (camera, short) or fnmatchcase(camera, pattern) for pattern in patterns or ())
