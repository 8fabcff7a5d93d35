"""The `hil` command."""

import sys
from typing import Annotated

import typer

from hil import __version__
from hil.cli import (
    analysis,
    boards,
    calibration,
    checking,
    configuration,
    importing,
    running,
    sweeping,
    training,
)
from hil.cli.streams import discard_unwritable_output, occupy_standard_descriptors, print_error
from hil.errors import BadInput, HilError

_EXTRA_BY_MODULE = {
    "torch": "train",
    "numba": "train",
    "gymnasium": "train",
    "dask": "cluster",
    "distributed": "cluster",
}

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command_module in (
    running,
    training,
    sweeping,
    checking,
    importing,
    analysis,
    boards,
    calibration,
    configuration,
):
    app.add_typer(command_module.commands)


def _show_version(is_requested: bool) -> None:
    if is_requested:
        typer.echo(f"hil {__version__}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    show_version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Train a controller in simulation and run it safely on a mass-spring-damper rig.

    \b
    Try it without hardware:  hil run --policy best --port mock
    Train your own policy:    hil train
    Drive a real rig:         hil run --policy best.onnx --port /dev/ttyUSB0

    \b
    Exit codes: 0 success, 1 a check failed, 2 bad input (nothing was driven),
    3 safety stop or latched fault, 4 link failed, 130 interrupted.
    """


def main(arguments: list[str] | None = None) -> None:
    occupy_standard_descriptors()
    try:
        app(arguments, prog_name="hil")
    except ModuleNotFoundError as error:
        extra_name = _EXTRA_BY_MODULE.get(error.name or "")
        if extra_name is None:
            raise
        _exit_with_error(
            BadInput(
                f"this command requires {error.name}. "
                f"In a checkout of hil, install it with: pip install '.[{extra_name}]'"
            )
        )
    except HilError as error:
        _exit_with_error(error)
    except OSError as error:
        _exit_with_error(BadInput(f"{error.filename}: {error.strerror}" if error.filename else str(error)))
    finally:
        discard_unwritable_output()


def _exit_with_error(error: HilError) -> None:
    print_error(f"error: {error}")
    sys.exit(error.exit_code)
