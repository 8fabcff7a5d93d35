"""Options and output helpers shared by the commands. Keep imports light: `hil --help` loads this module."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

ConfigOption = Annotated[
    str | None,
    typer.Option("--config", metavar="NAME|FILE", help="default, paper, paper-fast, desk or a YAML file."),
]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Change one setting, e.g. plant.mass=1.2. Repeatable."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
PolicyOption = Annotated[
    str, typer.Option("--policy", metavar="NAME|FILE", help="An .onnx file, or best, paper, pid or lqr.")
]
PortOption = Annotated[
    str,
    typer.Option("--port", metavar="PORT", help="A device such as /dev/ttyUSB0, a pyserial URL, or mock."),
]
OutputDirectoryOption = Annotated[
    Path | None,
    typer.Option("--out", metavar="DIR", help="A new directory for the results [default: under runs/]."),
]


def print_to_stderr(text: str) -> None:
    """Progress and hints go to stderr, so that stdout contains only the result."""
    typer.echo(text, err=True)


def format_number(value: float | None, placeholder: str = "-", scale: float = 1.0) -> str:
    """Return `value * scale` with three significant digits, or `placeholder` for None."""
    return placeholder if value is None else f"{float(f'{value * scale:.3g}'):g}"


def format_table(rows: Sequence[Sequence[str]], indent: str = "  ") -> list[str]:
    """Return aligned lines, each prefixed by `indent`. They are never truncated, which would drop digits."""
    label_width, *cell_widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [
        indent
        + "  ".join([label.ljust(label_width), *map(str.rjust, cells, cell_widths, strict=True)]).rstrip()
        for label, *cells in rows
    ]


def print_result(result: Mapping[str, Any], text: str, as_json: bool) -> None:
    """Print `text` to stdout or, with `as_json`, `result` to stdout and `text` to stderr."""
    if as_json:
        print_to_stderr(text)
        typer.echo(json.dumps(result, indent=2, allow_nan=False, default=str))
    else:
        typer.echo(text)
