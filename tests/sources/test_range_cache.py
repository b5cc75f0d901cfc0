import random
import shutil

import pytest

from groundmill.errors import BadInput
from groundmill.sources.files import range_cache
from groundmill.sources.files.remote import RemoteFiles

CONTENT = random.Random(0).randbytes(2**20)


class Served(RemoteFiles):
    location = "test://bucket"

    def __init__(self, version=1):
        self._stats, self.requests = {"a": (len(CONTENT), version)}, []

    def _check_access(self, relative):
        pass

    def _download(self, relative, start, stop):
        self.requests.append(stop - start)
        return CONTENT[start:stop]

    _fetch = None


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(range_cache, "_bytes_until_trim", 0)
    return tmp_path / "groundmill/remote"


def read_about(files, seed, between=lambda: None):
    draw = random.Random(seed)
    with files.open("a") as file:
        for _ in range(40):
            position, count = draw.randrange(len(CONTENT) + 10), draw.choice([1, 100, 5000, 70_000])
            file.seek(position)
            assert file.read(count) == CONTENT[position : position + count]
            between()


def test_no_byte_of_a_version_is_fetched_twice():
    first, second, changed = Served(), Served(), Served(version=2)
    read_about(first, 0)
    read_about(second, 1)
    assert second.read("a") == changed.read("a") == CONTENT
    assert sum(first.requests + second.requests) == len(CONTENT)
    assert changed.requests == [len(CONTENT)]


def test_requests_grow_while_a_file_is_read_on_and_on():
    with (files := Served()).open("a") as file:
        for _ in range(500):
            file.read(1000)
    assert sum(files.requests) <= 500_000 * 1.25
    assert len(files.requests) < 30


def test_a_cache_that_is_emptied_or_cannot_be_written_costs_only_requests(cache):
    read_about(Served(), 0, between=lambda: shutil.rmtree(cache, ignore_errors=True))
    cache.write_text("in the way")
    read_about(Served(), 1)


def test_the_cache_stays_under_its_limit(cache, monkeypatch):
    monkeypatch.setenv(range_cache.LIMIT_VARIABLE, str(3.5 / 1024))
    for version in (1, 2, 3, 1, 4, 5):
        Served(version).read("a")
    assert sum(each.stat().st_size for each in cache.glob("*/*")) == 3 * len(CONTENT)
    again = [Served(version) for version in (1, 4, 5, 2)]
    assert [each.read("a") and len(each.requests) for each in again] == [0, 0, 0, 1]
    monkeypatch.setenv(range_cache.LIMIT_VARIABLE, "8GB")
    with pytest.raises(BadInput, match="number of GiB"):
        Served().read("a")
