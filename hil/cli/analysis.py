"""`hil report`, `hil replay` and `hil identify`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hil import api
from hil.cli.common import ConfigOption, JsonOption, SetOption, format_table, print_result
from hil.cli.model_summary import format_model, format_model_problems
from hil.cli.summary import format_late_ticks
from hil.errors import CheckFailed

if TYPE_CHECKING:
    from hil.analysis.replay import ReplayResult
    from hil.identification.results import IdentificationResult

commands = typer.Typer()


@commands.command("report")
def write_report(
    directories: Annotated[list[Path], typer.Argument(metavar="RUN...", help="Run or training directories.")],
    output_path: Annotated[
        Path | None,
        typer.Option("--out", metavar="FILE.html", help="The page [default: in the first directory]."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Compare runs: a table of metrics, and a page with figures."""
    from hil.reporting import tables

    result = api.report(*directories, out=output_path)
    runs, summary_tables = result["runs"], []
    if runs:
        summary_tables.append(tables.build_run_table(runs))
        if any(run["metrics"]["step_count"] > 1 for run in runs):
            summary_tables.append(tables.build_step_summary_table(runs))
    if result["trainings"]:
        summary_tables.append(tables.build_training_table(result["trainings"]))
    footer = f"Open {result['page']}"
    if result["figures"]:
        footer += f"\nIts figures are in {Path(result['figures'][0]).parent}, as PNG and PDF."
    table_texts = [
        "\n".join([title, *format_table([header, *rows])]) for title, header, rows in summary_tables
    ]
    print_result(result, "\n\n".join([*table_texts, *result["notices"], footer]), as_json)


@commands.command("replay")
def replay_run(
    run_directory: Annotated[Path, typer.Argument(metavar="RUN", help="A run directory.")],
    as_json: JsonOption = False,
) -> None:
    """Recompute a run's forces from its log, and show the first that differs."""
    result = api.replay(run_directory)
    print_result(result, _format_replay_result(result), as_json)
    raise typer.Exit(0 if result["matches"] else CheckFailed.exit_code)


def _format_replay_result(result: ReplayResult) -> str:
    difference = result["first_difference"]
    if difference is None:
        return f"All {result['ticks']} forces agree with the log to {result['largest_difference']:.3g} N."
    logged_text, recomputed_text = (
        "not finite" if force is None else f"{force:.9g} N"
        for force in (difference["logged"], difference["recomputed"])
    )
    return (
        f"{result['differing_ticks']} of {result['ticks']} ticks differ. "
        f"The first is at t = {difference['t']} s, line {difference['line']} of log.csv: "
        f"{difference['column']} is {logged_text} in the log, and {recomputed_text} recomputed."
    )


def _create_column_option(flag: str, description: str) -> Any:
    return typer.Option(flag, metavar="COLUMN", help=f"The name or 1-based number of the {description}.")


@commands.command("identify")
def identify_plant(
    log_path: Annotated[
        Path, typer.Argument(metavar="LOG", help="A run directory, or a table: text, .xlsx or .mat.")
    ],
    time_column: Annotated[str | None, _create_column_option("--time", "time column")] = None,
    force_column: Annotated[
        str | None, _create_column_option("--force", "force column; none for a free decay")
    ] = None,
    position_column: Annotated[str | None, _create_column_option("--position", "position column")] = None,
    sample_rate: Annotated[
        float | None, typer.Option("--rate", metavar="HZ", help="The sample rate, in place of a time column.")
    ] = None,
    time_unit: Annotated[
        str | None,
        typer.Option(metavar="UNIT", help="The unit of a time column that states none, such as ms."),
    ] = None,
    sheet_name: Annotated[
        str | None, typer.Option("--sheet", metavar="NAME", help="The sheet of a workbook.")
    ] = None,
    force_scale: Annotated[
        float | None, typer.Option(metavar="N", help="Newtons per unit of a force column in other units.")
    ] = None,
    position_scale: Annotated[
        float | None, typer.Option(metavar="M", help="Metres per unit of a position column in other units.")
    ] = None,
    output_path: Annotated[
        Path | None,
        typer.Option(
            "--out", metavar="FILE", help="Write a configuration to train on (.yaml) or the result (.json)."
        ),
    ] = None,
    plot_path: Annotated[
        Path | None,
        typer.Option(
            "--plot", metavar="FILE", help="The plot, as .png, .pdf or .svg [default: under runs/]."
        ),
    ] = None,
    skip_plot: Annotated[bool, typer.Option("--no-plot", help="Write no plot.")] = False,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Estimate a rig's mass, damping, stiffness, friction and delay from a log."""
    result = api.identify(
        log_path,
        config,
        overrides or (),
        time=time_column,
        force=force_column,
        position=position_column,
        rate=sample_rate,
        time_unit=time_unit,
        sheet=sheet_name,
        force_scale=force_scale,
        position_scale=position_scale,
        out=output_path,
        plot=False if skip_plot else plot_path or True,
    )
    print_result(result, _format_identification_result(result), as_json)
    raise typer.Exit(0 if result["trustworthy"] else CheckFailed.exit_code)


def _format_identification_result(result: IdentificationResult) -> str:
    units = result["units"]
    column_summary = ", ".join(
        f"{role} from {title}" + (f" in {units[role]}" if role in units else "")
        for role, title in result["columns"].items()
    )
    lines = [f"{result['rows']} rows at {result['rate']:.5g} Hz: {column_summary}.", *result["notes"]]
    lines += format_model(result)
    if result["mass"] is None:
        lines.append(
            "The force is absent or constant, so this is a free decay: "
            "it determines only natural frequency and damping ratio."
        )
    elif options := [f"--{role}-scale" for role in ("force", "position") if "assumed" in units[role]]:
        lines.append(f"If an assumed unit is wrong, so are these values: specify {' or '.join(options)}.")
    lines += format_model_problems(result)
    if result["late_ticks"] is not None:
        lines.append(format_late_ticks(result["late_ticks"]))
    if result["plot"]:
        lines.append(f"Plot: {result['plot']}")
    if result["config"]:
        lines.append(
            f"Next: check `limits` and `loop` in {result['config']}, then: "
            f"hil train --config {shlex.quote(result['config'])}"
        )
    elif result["trustworthy"] and result["mass"] is not None:
        lines.append("Next: add --out rig.yaml, then: hil train --config rig.yaml")
    return "\n".join(lines)
