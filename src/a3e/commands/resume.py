import os
from contextlib import suppress
from typing import Any

import click
from click.core import ParameterSource

from a3e import store
from a3e.errors import PausedError, UnreachableError

from ._options import connection_options, database_option


@click.command("resume")
@click.argument("run", type=click.IntRange(1, 2**62), required=False)
@connection_options
@database_option
@click.pass_context
def command(context: click.Context, /, run: int | None, **options: Any) -> None:
    """Go on with the last run, or with RUN, and try its failed rows again.

    The options below replace those that the run was started with.
    """
    with store.open_database(options["db"], create=False) as database:
        if run is None and (rerun := store.waiting_command(database)):
            context.meta["resuming"] = None
        else:
            found = store.find_run(database, run)
            rerun, context.meta["resuming"] = found.rerun, found.id
    changes = _changes(context, rerun["parameters"]) | {"db": database.path}
    with suppress(OSError):  # If the folder has gone, relative paths may still hold from here.
        os.chdir(store.command_folder(database, rerun))
    inner = _context_of(rerun["command"], context.find_root())
    parameters = rerun["parameters"] | changes
    for parameter in inner.command.params:
        if parameter.name:
            value = parameters.get(parameter.name, parameter.to_info_dict()["default"])
            inner.params[parameter.name] = parameter.type_cast_value(inner, value)
    try:
        with inner:
            inner.command.invoke(inner)
    except UnreachableError as error:
        raise PausedError(str(error)) from error


def _changes(context: click.Context, original: dict[str, Any]) -> dict[str, Any]:
    sources = {ParameterSource.COMMANDLINE}
    # A variable left in the environment must not send a local run's stories to a server.
    if original.get("base_urls"):
        sources.add(ParameterSource.ENVIRONMENT)
    return {
        name: value
        for name, value in context.params.items()
        if name != "run" and context.get_parameter_source(name) in sources
    }


def _context_of(names: list[str], context: click.Context) -> click.Context:
    for name in names:
        assert isinstance(context.command, click.Group)
        _, found, _ = context.command.resolve_command(context, [name])
        assert found
        context = click.Context(found, parent=context, info_name=name)
    return context
