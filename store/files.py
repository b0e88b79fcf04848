"""Files that appear whole or not at all."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from a3e.errors import A3EError

STANDARD_STREAM = Path("-")


def is_stream(path: Path) -> bool:
    """Stdin or a named pipe, which can be read only once."""
    return path == STANDARD_STREAM or path.is_fifo()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def exclusive(path: Path, *, seconds: float = -1) -> Iterator[None]:
    """Hold a lock that dies with its process. A wait beyond `seconds` raises TimeoutError."""
    from filelock import FileLock  # Slow to load, and most reading commands take no lock.

    with FileLock(path, timeout=seconds):
        try:
            yield
        finally:
            # filelock leaves the file behind, but notices when its holder has removed it.
            with suppress(OSError):
                path.unlink()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft to write, which takes the place of `path` only if the block succeeds."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.draft")
    with exclusive(path.with_name(f".{path.name}.lock")):
        try:
            draft.unlink(missing_ok=True)
            draft.touch(path.stat().st_mode if path.exists() else 0o666)
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def check_destination(path: Path, *, protect: Iterable[Path | None] = ()) -> None:
    """Refuse, before any work is done, a path that cannot be written or must not be replaced."""
    for other in filter(None, protect):
        both_exist = path.exists() and other.exists()
        if path.resolve() == other.resolve() or (both_exist and path.samefile(other)):
            raise A3EError(f"Writing {path} would replace {other}. Choose another name.")
    if path.exists() and not path.is_file():
        raise A3EError(f"Cannot write {path}: it exists and is not a plain file.")
    check_folder(path.resolve().parent)


def check_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise A3EError(f"Cannot write in {folder}: the folder does not exist.")
    if not os.access(folder, os.W_OK):
        raise A3EError(
            f"Cannot write in {folder}: the folder is read-only. Choose another with -o."
        )
