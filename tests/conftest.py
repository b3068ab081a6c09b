"""Fixtures that all tests share."""

import contextlib
import csv
import io
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from kmerdb.building.build import build
from kmerdb.commands.app import main

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples" / "data"
SHARED = ROOT.parent / "shared" / "data"

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the data in ../shared")


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def rows(self):
        return list(csv.DictReader(io.StringIO(self.out), delimiter="\t", quoting=csv.QUOTE_NONE))

    def assert_refused(self, *words):
        """A non-zero exit, and one line that has all the words."""
        assert self.code != 0
        assert len(self.err.splitlines()) == 1, self.err
        for word in words:
            assert str(word) in self.err


def run(*arguments):
    """The kmerdb command, in this process."""
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True), io.StringIO()
    with (
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as stopped,
    ):
        main([str(argument) for argument in arguments])
    return Outcome(stopped.value.code or 0, out.buffer.getvalue().decode(), err.getvalue())


@pytest.fixture(scope="session")
def example_db(tmp_path_factory):
    """The database of examples/data. Tests that write use `own_db`."""
    path = tmp_path_factory.mktemp("example") / "example.db"
    build(path, sorted(EXAMPLES.glob("*.faa")), EXAMPLES / "clusters.tsv")
    return path


@pytest.fixture
def own_db(example_db, tmp_path):
    return Path(shutil.copy(example_db, tmp_path / "own.db"))


@pytest.fixture(scope="session")
def small_db(tmp_path_factory):
    """The database of the real proteins in ../shared; for tests marked `needs_shared`."""
    path, small = tmp_path_factory.mktemp("small") / "small.db", SHARED / "reads" / "small"
    build(path, [small / "small.faa.xz"], small / "small.clstr")
    return path
