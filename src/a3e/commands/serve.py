import shlex
import signal
import sys

import click

from a3e.errors import A3EError
from a3e.models.server.launch import launch_server, plan_server


@click.command("serve")
@click.argument("model")
@click.argument("extra", nargs=-1, metavar="[-- SERVER OPTIONS]")
@click.option("--host", default="127.0.0.1", help="Other addresses open it to the network.")
@click.option("--port", type=click.IntRange(1, 65535), default=8000)
@click.option("--dry-run", is_flag=True, help="Print the server's command line and stop.")
def command(model: str, extra: tuple[str, ...], host: str, port: int, dry_run: bool) -> None:
    """Serve MODEL: with vLLM on GPUs, else with transformers."""
    plan = plan_server(model, host, port, extra)
    if dry_run:
        click.echo(shlex.join(plan.arguments))
        return
    click.echo(f"Starting {shlex.join(plan.arguments)}", err=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        with launch_server(plan) as server:
            click.echo(
                "The server is ready. Use it from another terminal; Ctrl-C stops it.", err=True
            )
            click.echo(f"a3e annotate stories.jsonl --base-url {plan.url}/v1")
            raise A3EError(f"The server stopped with status {server.wait()}; its log is above.")
    except KeyboardInterrupt:
        sys.exit(130)
