"""The commands that open the workbench."""

from pathlib import Path
from typing import Annotated

import typer

import foredose
from foredose.cli import options
from foredose.cli.output import progress, table


def demo(
    out: options.OutFolder = Path("foredose-demo"),
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Write the reports and exit.")] = False,
) -> None:
    """Train and predict on synthetic phantoms. Needs no data."""
    with progress() as show:
        made = foredose.demo(out, progress=show)
    print("Everything here is synthetic.")
    table(
        ["What", "Where"],
        [
            ["A prediction", str(made.report)],
            ["The model's report", str(made.commissioning)],
            ["Checked plans", str(made.ranking)],
        ],
    )
    if not no_browser:
        foredose.serve(made.library, made.model, folders=[made.patients])


def serve(
    library: options.Library = Path("foredose.db"),
    model: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="By default the library's name with .model.")
    ] = None,
    folder: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Where it may read patients. Repeatable.")
    ] = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default any free one.", show_default=False)] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
) -> None:
    """Open the workbench in the browser."""
    foredose.serve(library, model, folders=folder or (), port=port, browser=not no_browser)
