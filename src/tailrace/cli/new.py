"""`tailrace new`."""

import shlex
from typing import Annotated

import typer

import tailrace
from tailrace.sdk.cli import Home, say
from tailrace.sdk.errors import one_line


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The pipeline's name.")], home: Home = None
) -> None:
    """Write a working pipeline file into the workspace, with a sample input, and print the command
    that runs it.

    \b
    Example:
      tailrace new shout
    """
    from tailrace.config.scaffolding import SAMPLE_PARTITION

    say(f"Wrote {one_line(tailrace.new(name, home=home))}, and a sample input. Run it with:")
    print(
        shlex.join(
            ["tailrace", "run", name, "--partition", SAMPLE_PARTITION, *(["--home", home] if home else [])]
        )
    )
