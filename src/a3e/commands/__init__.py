"""The command line. Each module here without a leading underscore defines one `command`."""

import errno
import importlib
import io
import logging
import os
import pkgutil
import sys
from typing import Any, NoReturn

import click

from a3e.errors import A3EError, PausedError

SOME_FAILED, CANNOT_RUN, PAUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 75, 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [each.name for each in pkgutil.iter_modules(__path__) if each.name[0] != "_"]

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in self.list_commands(ctx):
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except PausedError as error:
            _stop(PAUSED, f"Paused: {error} Finished work is saved; {resume_hint(ctx)}")
        except A3EError as error:
            _stop(CANNOT_RUN, f"Error: {error}")
        except KeyboardInterrupt:
            _stop(INTERRUPTED, f"Interrupted. Finished work is saved; {resume_hint(ctx)}")
        except BrokenPipeError:
            _stop(PIPE_CLOSED, "")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                _stop(PAUSED, f"Paused: {error.strerror}. Make room; then {resume_hint(ctx)}")
            cause = f"{error.filename}: {error.strerror}." if error.filename else error
            _stop(CANNOT_RUN, f"Error: {cause}")


def resume_hint(ctx: click.Context) -> str:
    return str(ctx.meta.get("resume_hint", "repeat the command to go on."))


def _stop(status: int, message: str) -> NoReturn:
    if message:
        click.echo(message, err=True)
    # Everything is stored by now. A normal exit would wait for threads that are still loading a
    # model or reading a pipe, and would try to flush a pipe that may be closed.
    os._exit(status)


@click.group(
    cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(package_name="a3e")
def main() -> None:
    """Tell whether two stories are really analogous, and show why."""
    logging.getLogger("a3e").addHandler(logging.StreamHandler(sys.stderr))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
