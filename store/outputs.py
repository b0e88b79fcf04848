"""The one rule for every file that a3e writes.

A file is replaced only if the same job wrote it or the user named it, and never if it is an output
that has been edited since. Otherwise the new file gets another name. It appears whole or never.

The database holds each output's hash. So that an edit shows without that database too, the digits
of the file's time below a millisecond are taken from the hash; whatever saves the file resets them.
"""

import hashlib
import logging
import mmap
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain, count
from pathlib import Path

from a3e.errors import A3EError
from a3e.jsontext import digest
from a3e.settings import STANDARD_STREAM, PathLike

from .database import Database, real_path
from .jobs import Call
from .locks import exclusive
from .writers import Lines, check_format, print_rows, write_rows

log = logging.getLogger("a3e")

_SIGNS_OF_OUTPUT = ("annotator", "cut_off", "labelled_by", "analogy, a3e]")
"""One of these is in each output that people edit: annotations, spatial answers, labels, cards."""
_MILLISECOND, _FINEST_TIME = 1_000_000, 100
"""In nanoseconds. Windows keeps no finer time."""


@dataclass
class Outputs:
    """The files of one job. Without a database, nothing is known of who wrote a file."""

    database: Database | None
    job: str = ""
    """The job's key."""
    models: str = ""
    """A hash of the job's models. A job repeated on another model keeps the first one's files."""
    protected: list[Path] = field(default_factory=list)
    """The inputs, and the outputs checked so far, which no other output may replace."""

    def protect(self, *inputs: object) -> None:
        """Note the inputs that are paths."""
        self.protected += [Path(each) for each in inputs if isinstance(each, str | os.PathLike)]

    def check(self, path: Path) -> None:
        """Refuse, before any work, a path that cannot be written or must not be replaced."""
        real = real_path(path)
        for other in filter(None, [*self.protected, self.database.path if self.database else None]):
            both_exist = path.exists() and other.exists()
            if real == real_path(other) or (both_exist and path.samefile(other)):
                raise A3EError(f"Writing {path} would replace {other}. Choose another name.")
        if path.exists() and not path.is_file():
            raise A3EError(f"Cannot write {path}: it exists and is not a plain file.")
        if not real.parent.is_dir():
            raise A3EError(f"Cannot write in {real.parent}: the folder does not exist.")
        if not os.access(real.parent, os.W_OK):
            raise A3EError(
                f"Cannot write in {real.parent}: the folder is read-only. Choose another with -o."
            )
        self.protected.append(path)

    def check_rows(self, *paths: Path | None) -> None:
        """As `check`, for files of rows, one of which may be stdout."""
        if paths.count(STANDARD_STREAM) > 1:
            raise A3EError("Only one output can go to stdout.")
        for path in paths:
            if path and path != STANDARD_STREAM:
                self.check(path)
                check_format(path)

    def write(
        self,
        path: Path,
        fill: Callable[[Path], object],
        *,
        named: bool,
        other_names: Iterable[Path] = (),
        quiet: bool = False,
    ) -> Path:
        """Have `fill` write a draft, put that in place, and return where it went.

        `named` says that the user chose the path. Where it may not be replaced, the first free one
        of `other_names` is used, or else the path with a number. `quiet` is for one file of a set.
        """
        with _drafting(path) as draft:
            fill(draft)
            content = file_digest(draft)
            if objection := self._objection(path, content, named):
                numbered = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
                others = chain(other_names, numbered)
                kept, path = path, next(p for p in others if not self._objection(p, content, False))
                log.warning("%s %s, so it is kept. The new file is %s.", kept, objection, path)
            _stamp(draft, content)
            _put_in_place(draft, path)
            if self.database:
                self.database.execute(
                    "REPLACE INTO outputs (path, job, models, digest) VALUES (?, ?, ?, ?)",
                    (self._stored_name(path), self.job, self.models, content),
                )
        if not quiet:
            log.info("Wrote %s", path)
        return path

    def write_text(self, path: Path, text: str, *, named: bool) -> Path:
        content = text.encode(errors="backslashreplace")
        return self.write(path, lambda draft: draft.write_bytes(content), named=named)

    def write_rows(
        self,
        path: Path,
        lines: Lines,
        schema: bytes | None = None,
        *,
        named: bool,
        other_names: Iterable[Path] = (),
    ) -> Path:
        """Write rows in the format that the path's extension names, or to stdout for `-`."""
        if path == STANDARD_STREAM:
            print_rows(lines())
            return path

        def fill(draft: Path) -> None:
            write_rows(lines, draft, path.suffix, schema)

        return self.write(path, fill, named=named, other_names=other_names)

    def wrote(self, path: Path) -> bool:
        """Whether the file is as this job left it."""
        return path.exists() and not self._objection(path, "", named=False)

    def _objection(self, path: Path, content: str, named: bool) -> str | None:
        if not path.exists():
            return None
        if not path.is_file():
            return "is not a plain file"
        if (present := file_digest(path)) == content:
            return None
        # Format 1 stored absolute paths, and no models.
        found = self.database and self.database.query(
            "SELECT job, models, digest FROM outputs WHERE path IN (?, ?) ORDER BY rowid DESC",
            (self._stored_name(path), str(real_path(path))),
        )
        job, models, written = found[0] if found else (None, None, None)
        if not (found or named):
            return "was not written by this command"
        if written != present and not _is_stamped(path, present):
            if found:
                return "has been edited since a3e wrote it"
            return "holds results of a3e that may have been edited" if _is_output(path) else None
        is_ours = (job, written) == (self.job, present) and models in (None, self.models)
        return None if named or is_ours else "holds the results of another job"

    def _stored_name(self, path: Path) -> str:
        """Relative where it can be, so that a folder can be moved along with its database."""
        assert self.database
        real, folder = real_path(path), self.database.folder
        return str(real.relative_to(folder) if real.is_relative_to(folder) else real)


@contextmanager
def open_outputs(db: PathLike | None, call: Call) -> Iterator[Outputs]:
    """The outputs of a command that has no runs of its own. `db` keeps the record of them."""
    if not db:
        yield Outputs(None)
        return
    with Database(Path(db)) as database:
        yield Outputs(database, call.key(database))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that replaces `path` if the block succeeds. Only for a3e's own files."""
    with _drafting(path) as draft:
        yield draft
        _put_in_place(draft, path)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stamp(path: Path, content: str) -> None:
    times = path.stat()
    with suppress(OSError):  # Without a stamp the file is taken for edited, which loses nothing.
        os.utime(path, ns=(times.st_atime_ns, _stamped_time(path, content)))


def _is_stamped(path: Path, content: str) -> bool:
    return path.stat().st_mtime_ns == _stamped_time(path, content)


def _stamped_time(path: Path, content: str) -> int:
    steps = 1 + int(content, 16) % (_MILLISECOND // _FINEST_TIME - 1)
    return path.stat().st_mtime_ns // _MILLISECOND * _MILLISECOND + steps * _FINEST_TIME


def _is_output(path: Path) -> bool:
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        # A spreadsheet may have saved it as UTF-16.
        signs = (sign.encode(way) for sign in _SIGNS_OF_OUTPUT for way in ("utf-8", "utf-16-le"))
        return any(content.find(sign) >= 0 for sign in signs)


@contextmanager
def _drafting(path: Path) -> Iterator[Path]:
    path = real_path(path)
    draft = path.with_name(f".{path.name[:40]}-{digest(path.name)[:8]}.draft")
    with exclusive(draft, "writing"):
        try:
            draft.unlink(missing_ok=True)
            draft.touch(path.stat().st_mode | 0o600 if path.is_file() else 0o666)
            yield draft
        finally:
            draft.unlink(missing_ok=True)


def _put_in_place(draft: Path, path: Path) -> None:
    with draft.open("rb+") as written:
        os.fsync(written.fileno())
    shutil.move(draft, real_path(path))
