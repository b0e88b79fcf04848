"""The command line. A command parses its options, calls one library function and prints."""

import errno
import gc
import importlib
import io
import logging
import os
import signal
import sys
from typing import Any, NoReturn

import click

from a3e.errors import A3EError, PausedError

from .options import say

CANNOT_RUN, PAUSED, INTERRUPTED, PIPE_CLOSED = 2, 75, 130, 141

_MODULES = {
    "annotation": ("annotate", "filter"),
    "runs": ("resume", "runs", "show", "export"),
    "evaluation": ("eval", "report", "fit"),
    "synthesis": ("synthesize", "dataset"),
    "spatial": ("spatial",),
    "serve": ("serve",),
    "prompts": ("prompts",),
}
"""The commands in each module. A run loads only its own."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in _MODULES.values() for name in names]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        for module, names in _MODULES.items():
            if name in names:
                found = vars(importlib.import_module(f"{__name__}.{module}")).values()
                return next(c for c in found if isinstance(c, click.Command) and c.name == name)
        return None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PausedError as error:
            _stop(PAUSED, f"Paused: {error} {_way_on(error)}")
        except A3EError as error:
            _stop(CANNOT_RUN, f"Error: {error}")
        except KeyboardInterrupt as error:
            _stop(INTERRUPTED, f"Interrupted. {_way_on(error)}")
        except BrokenPipeError:
            _stop(PIPE_CLOSED, "")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                _stop(PAUSED, f"Paused: {error.strerror}. Make room. {_way_on(error)}")
            cause = f"{error.filename}: {error.strerror}." if error.filename else error
            _stop(CANNOT_RUN, f"Error: {cause}")
        finally:
            gc.freeze()  # Spares the interpreter a last scan of all that the libraries loaded.


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


def _way_on(error: BaseException) -> str:
    notes = getattr(error, "__notes__", [])
    # LangGraph adds notes of its own, which name its tasks.
    ours = [note for note in notes if not note.startswith("During task")]
    return f"Finished work is saved. {ours[-1] if ours else 'Repeat the command to go on.'}"


def _stop(status: int, message: str) -> NoReturn:
    say(message)
    # Everything is stored by now. A normal exit would wait for threads that are still loading a
    # model or reading a pipe, and would try to flush a pipe that may be closed.
    os._exit(status)


def _pause(*_: object) -> NoReturn:
    raise PausedError("the process was asked to stop.")


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="a3e")
def main() -> None:
    """Tell whether two stories are really analogous, and show why."""
    log = logging.getLogger("a3e")
    log.handlers, log.propagate = [_Messages()], False
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    signal.signal(signal.SIGTERM, _pause)
    # The graphs in flight hold many objects and leave few cycles, so frequent scans are wasted.
    gc.set_threshold(100_000, 1, 1)
