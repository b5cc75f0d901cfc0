"""`browse`: a release's answers, or the lake's frames, in FiftyOne."""

import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from groundmill.cli.options import option
from groundmill.cli.release import release_folder
from groundmill.cli.startup import open_lake
from groundmill.errors import BadInput, GroundmillError
from groundmill.settings.workspace import SETTINGS_FILE, workspace_folder
from groundmill.util.progress import log

if TYPE_CHECKING:
    from groundmill.viewing.browse.app import App
    from groundmill.viewing.browse.tags import TagFollower

POLL_S = 1.0
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def browse(
    name: Annotated[
        str | None,
        typer.Argument(metavar="[NAME]", help="A release, NAME@VERSION or folder. With none, the lake's frames."),
    ] = None,
    where: Annotated[str | None, option("SQL", "Only what meets a condition, such as \"family = 'count'\".")] = None,
    limit: Annotated[int, option("N", "Open a random N of them, if there are more.", min=1, max=100_000)] = 1000,
    seed: Annotated[int, option("S", "Another seed gives another N.", min=0, max=2**31 - 1)] = 0,
    by: Annotated[str | None, option("NAME", "Who rejects, in place of your login name.")] = None,
    port: Annotated[int | None, option("N", "On 127.0.0.1. By default 5151, if it is free.", min=1, max=65535)] = None,
) -> None:
    """Open a release, or the lake's frames, in FiftyOne. The tag `reject` keeps a thing out of later releases."""
    from groundmill.lake.rejections import rejections_in_force
    from groundmill.viewing.browse import app, filling
    from groundmill.viewing.browse.choosing import Draw
    from groundmill.viewing.browse.tags import TagFollower
    from groundmill.viewing.browse.tiles import Tiles
    from groundmill.viewing.published import Release

    release = Release(release_folder(name)) if name else None
    lake = open_lake() if not release or (workspace_folder() / SETTINGS_FILE).is_file() else None
    programs, draw = app.Programs.find(), Draw(where, limit, seed)
    with (
        _on_ending(signal.default_int_handler),  # so that the folder is removed
        app.listen(port) as listener,
        tempfile.TemporaryDirectory(prefix="groundmill-browse-") as folder,
    ):
        tiles = Tiles(Path(folder), rejections_in_force(lake) if lake else ())
        if release:
            unit, title, matching = "answers", release.manifest.title, filling.add_answers(tiles, release, draw)
        else:
            assert lake
            unit, title, matching = "frames", "the lake", filling.add_frames(tiles, lake, draw)
        if not matching:
            raise BadInput(f"There are no {unit} in {title}{' that meet --where' if where else ''}.")
        tiles.write()
        drawn = f", of which a random {len(tiles):,} are shown" * (len(tiles) < matching)
        log(f"{unit.capitalize()} in {title}{' that meet --where' if where else ''}: {matching:,}{drawn}.")
        log("Starting FiftyOne.")
        with app.running(programs, Path(folder), f"{unit} in {title}"[-100:], listener) as served:
            tagged = served.tagged()
            follower = TagFollower(lake, tiles.found, by, tagged) if lake else None
            if follower:
                log("Tag a tile `reject: why`, or a box `reject object: why`, to keep it out. Ctrl-C ends.")
            else:
                log("There is no workspace here, so tags reject nothing. Ctrl-C ends.")
            # From here a signal is only noted, so that the last tags are stored and no commit is cut short.
            endings: list[int] = []
            with _on_ending(lambda number, _: endings.append(number)):
                print(served.url, flush=True)
                _follow_tags(served, follower, endings)


@contextmanager
def _on_ending(handler: Callable[..., object]) -> Iterator[None]:
    """A signal that is ignored, as under `nohup`, stays so."""
    heeded = [each for each in _ENDINGS if signal.getsignal(each) != signal.SIG_IGN]
    before = {each: signal.signal(each, handler) for each in heeded}
    try:
        yield
    finally:
        for each, earlier in before.items():
            signal.signal(each, earlier)


def _follow_tags(served: "App", follower: "TagFollower | None", endings: Sequence[int]) -> None:
    failure, is_last = None, False
    while not is_last:
        started_s, is_last = time.monotonic(), bool(endings)
        tagged = served.tagged()
        # With many tiles, asking takes a while, and the app should keep most of the time.
        next_s = time.monotonic() + max(POLL_S, 5 * (time.monotonic() - started_s))
        try:
            for line in list(follower.follow(tagged)) if follower else ():
                print(line, flush=True)
            failure = None
        except (GroundmillError, OSError) as error:
            if str(error) != failure:
                log(f"The last tags are not stored yet, and will be tried again: {error}")
            failure = str(error)
        while not endings and time.monotonic() < next_s:
            time.sleep(0.1)
    if failure:
        raise GroundmillError(f"The last tags were not stored: {failure}")
