"""Opening users' files: compressed or not, and never leaving half of one behind."""

import contextlib
import io
import lzma
import os
import secrets
import sys
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from isal.isal_zlib import error as IsalError
from xopen import xopen

from kmerdb.errors import InputError

if sys.version_info >= (3, 14):
    from compression.zstd import ZstdError
else:
    from backports.zstd import ZstdError

PathLike = str | os.PathLike[str]
STANDARD_STREAM = "-"
MAX_LINE_LENGTH = 1 << 20
NOT_UTF8 = "the text is not UTF-8; save it as UTF-8"
_COMPRESSED = {".gz", ".bz2", ".xz", ".zst"}
_READ_FAULTS: tuple[Any, ...] = (
    EOFError,
    OSError,
    lzma.LZMAError,
    zlib.error,
    IsalError,
    ZstdError,
)


def label(path: PathLike) -> str:
    """What messages call an input."""
    return "standard input" if str(path) == STANDARD_STREAM else str(path)


def stem(path: PathLike) -> str:
    """A file's name without its folder, compression and format."""
    name = Path(path)
    return (name.with_suffix("") if name.suffix in _COMPRESSED else name).stem


@contextlib.contextmanager
def reading(where: str) -> Iterator[None]:
    """Turn a failed read into a message that starts with `where`."""
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{where}: {NOT_UTF8}") from None
    except _READ_FAULTS as fault:
        cause = getattr(fault, "strerror", None) or f"the archive is cut short or damaged ({fault})"
        raise InputError(f"{where}: {cause}") from None


@contextlib.contextmanager
def open_input(path: PathLike) -> Iterator[BinaryIO]:
    """The decompressed bytes of a file or of standard input. Wrap reads in `reading`."""
    with contextlib.ExitStack() as stack:
        with reading(label(path)):
            is_stdin = str(path) == STANDARD_STREAM
            named = sys.stdin.buffer if is_stdin else stack.enter_context(open(path, "rb"))
            # Without a name to go by, xopen judges the content; extensions are often wrong.
            nameless = stack.enter_context(open(named.fileno(), "rb", closefd=False))
            stream = stack.enter_context(xopen(nameless, "rb", threads=0))
        yield stream


def read_lines(path: PathLike) -> Iterator[tuple[int, str]]:
    """Each line of a text file, numbered from 1 and without its line ending."""
    with open_input(path) as stream, reading(label(path)):
        text = io.TextIOWrapper(stream, encoding="utf-8-sig")
        for number, line in enumerate(iter(lambda: text.readline(MAX_LINE_LENGTH + 1), ""), 1):
            if len(line) > MAX_LINE_LENGTH:
                raise InputError(
                    f"{label(path)}, line {number}: longer than {MAX_LINE_LENGTH:,} characters"
                )
            yield number, line.rstrip("\n")


@contextlib.contextmanager
def temporary_beside(path: PathLike) -> Iterator[Path]:
    """A new empty file in `path`'s folder, removed afterwards unless it was renamed."""
    temporary = Path(path).with_name(f".{Path(path).name}.{secrets.token_hex(4)}.partial")
    try:
        temporary.touch(exist_ok=False)
    except OSError as fault:
        raise InputError(f"{path}: cannot write here: {fault.strerror}") from None
    try:
        yield temporary
    finally:
        temporary.unlink(missing_ok=True)


def require_files(paths: Iterable[PathLike]) -> None:
    """A mistyped last file should not be found after hours of work on the others."""
    for path in paths:
        if str(path) != STANDARD_STREAM:
            with reading(str(path)):
                os.stat(path)


def refuse_to_overwrite(output: PathLike | None, *inputs: PathLike) -> None:
    if output is not None and os.path.isfile(output):
        for path in inputs:
            if os.path.exists(path) and os.path.samefile(output, path):
                raise InputError(f"{output}: the output would overwrite an input")


@contextlib.contextmanager
def open_output(path: PathLike | None) -> Iterator[BinaryIO]:
    """Standard output, or a file that appears only when whole, compressed as its name says."""
    if path is None or str(path) == STANDARD_STREAM:
        sys.stdout.flush()
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif os.path.exists(path) and (not os.path.isfile(path) or str(path).startswith("/dev/")):
        with open(path, "ab") as device:
            yield device
    else:
        suffix, target = Path(path).suffix, os.path.realpath(path)
        compression = suffix[1:] if suffix in _COMPRESSED else None
        with temporary_beside(target) as temporary:
            with xopen(temporary, "wb", format=compression, threads=0) as stream:
                yield stream
            temporary.replace(target)
