"""Options that several commands take."""

from typing import Annotated

import typer

Mpp = Annotated[
    float | None,
    typer.Option(help="Microns per pixel, in place of the file's own. A 20x scan has about 0.5."),
]
