"""`hil sweep`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hil import api
from hil.cli.common import ConfigOption, JsonOption, SetOption, format_table, print_result, print_to_stderr

if TYPE_CHECKING:
    from hil.sweep.results import MetricStatistics, SweepResult

commands = typer.Typer()


@commands.command("sweep")
def run_sweep(
    sweep_source: Annotated[
        str,
        typer.Argument(
            metavar="NAME|FILE",
            help="A YAML file, or table-1, table-6, table-8 to table-12, learners, gradient or pendulum.",
        ),
    ],
    config: ConfigOption = None,
    overrides: SetOption = None,
    seed_count: Annotated[
        int | None, typer.Option("--seeds", metavar="N", help="Use seeds 0 to N-1 instead of the file's.")
    ] = None,
    output_directory: Annotated[
        Path | None,
        typer.Option(
            "--out",
            metavar="DIR",
            help="Trials in this directory are not trained again [default: runs/sweeps].",
        ),
    ] = None,
    worker_count: Annotated[
        int | None,
        typer.Option("--jobs", metavar="N", help="Local worker processes [default: one per core]."),
    ] = None,
    cluster_address: Annotated[
        str | None,
        typer.Option("--cluster", metavar="ADDRESS", help="Train on the workers of this Dask scheduler."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a grid or list of settings over several seeds; repeat the command to resume.

    \b
    A sweep file:
      config: paper-fast
      seeds: 5
      grid:
        train.population: [16, 32]
        train.sigma: [0.05, 0.1]
    """
    result = api.sweep(
        sweep_source,
        config,
        overrides or (),
        seeds=seed_count,
        out=output_directory,
        jobs=worker_count,
        cluster=cluster_address,
        progress=print_to_stderr,
    )
    print_result(result, _format_result(result), as_json)
    if result["failed"]:
        print_to_stderr(
            f"{result['failed']} of the trials failed (see trials.csv); the same command retries them"
        )
        raise typer.Exit(1)


def _format_result(result: SweepResult) -> str:
    rows = [("cell", "reached", "at", "final average", "best average", "policy's return", "seconds")]
    for cell in result["cells"]:
        success_ratio = "-" if cell["threshold"] is None else f"{cell['reached']}/{cell['seeds']}"
        rows.append(
            (
                cell["name"],
                success_ratio + (f", {cell['failed']} failed" if cell["failed"] else ""),
                _format_number(cell["reached_at"]["median"]),
                _format_mean_with_interval(cell["final_average"]),
                _format_mean_with_interval(cell["best_average"]),
                _format_number(cell["return"]["median"]),
                _format_number(cell["seconds"]["median"], ",.1f"),
            )
        )
    lines = format_table(rows, indent="")
    lines += [
        "",
        "Averages: mean over seeds [95 % bootstrap interval]. Others: median. At: generation or episode.",
        f"Tables and plots: {result['folder']}",
    ]
    # Only a policy for the rig whose evaluation completed has an IAE.
    evaluated_trials = [
        trial for cell in result["cells"] for trial in cell["trials"] if trial.get("iae") is not None
    ]
    if evaluated_trials:
        from hil.storage.training_directory import POLICY_FILE  # it loads numpy, which `hil --help` must not

        best_trial = max(evaluated_trials, key=lambda trial: trial["return"] or 0.0)
        policy_path = Path(best_trial["folder"], POLICY_FILE)
        lines.append(f"Next: hil run --policy {shlex.quote(str(policy_path))} --port mock")
    return "\n".join(lines)


def _format_number(value: float | None, format_spec: str = ",.0f") -> str:
    return "-" if value is None else format(value, format_spec)


def _format_mean_with_interval(statistics: MetricStatistics) -> str:
    mean_text = _format_number(statistics["mean"])
    if statistics["low"] is None:
        return mean_text
    return f"{mean_text} [{_format_number(statistics['low'])}, {_format_number(statistics['high'])}]"
