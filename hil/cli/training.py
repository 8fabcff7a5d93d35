"""`hil train` and `hil export`."""

import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hil import api
from hil.cli.common import JsonOption, OutputDirectoryOption, SetOption, print_result

if TYPE_CHECKING:
    from hil.train.results import TrainingResult

commands = typer.Typer()

_NICENESS = 10


@commands.command("train")
def train_policy(
    config: Annotated[
        str | None,
        typer.Option(metavar="NAME|FILE", help="default, paper, paper-fast, desk, gym or a YAML file."),
    ] = None,
    overrides: SetOption = None,
    algorithm: Annotated[
        str | None,
        typer.Option(
            "--algo",
            metavar="NAME",
            help="es-td3, es-ddpg, es-sac, es-ppo, td3, ddpg, sac or ppo [default: es-td3; with --env, sac].",
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The same seed gives the same policy.")
    ] = None,
    output_directory: OutputDirectoryOption = None,
    resume: Annotated[bool, typer.Option("--resume", help="Resume the run in --out.")] = False,
    environment_id: Annotated[
        str | None,
        typer.Option(
            "--env",
            metavar="[MODULE:]ID",
            help="Train on a Gymnasium environment, such as Pendulum-v1, instead of the rig. "
            "MODULE registers your own, and may be in the current directory.",
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train a policy in simulation and write it as best.onnx.

    Ctrl-C saves a checkpoint; --resume then gives the same result as an uninterrupted run.
    """
    from hil.cli.training_view import open_training_view

    _lower_process_priority()
    with _redirect_stdout_to_stderr(), open_training_view() as show_progress:
        summary = api.train(
            config,
            overrides or (),
            algo=algorithm,
            seed=seed,
            out=output_directory,
            resume=resume,
            env=environment_id,
            progress=show_progress,
        )
    print_result(summary, _format_summary(summary), as_json)


@commands.command("export")
def export_policy(
    training_directory: Annotated[
        Path, typer.Argument(metavar="DIR", help="A directory that hil train wrote.")
    ],
    output_path: Annotated[Path, typer.Option("--out", metavar="FILE", help="A new .onnx file.")],
    as_json: JsonOption = False,
) -> None:
    """Write the best policy of a training run, finished or not, as one ONNX file."""
    export_result = api.export(training_directory, output_path)
    lines = [f"Wrote {output_path}, the policy of iteration {export_result['iteration']}."]
    if not export_result["environment"]:
        lines.append(_format_run_hint(output_path))
    print_result(export_result, "\n".join(lines), as_json)


def _lower_process_priority() -> None:
    """Give a concurrent `hil run` precedence. Threads that start later inherit the priority."""
    if sys.platform != "win32":
        os.nice(max(_NICENESS - os.nice(0), 0))


@contextmanager
def _redirect_stdout_to_stderr() -> Iterator[None]:
    """Reserve stdout for the result, whether an environment prints from Python or from native code."""
    stdout_descriptor = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if sys.platform != "win32":
            import ctypes

            ctypes.CDLL(None).fflush(None)  # C would otherwise write its buffer at exit, after the result
        os.dup2(stdout_descriptor, 1)
        os.close(stdout_descriptor)


def _format_run_hint(policy_path: Path) -> str:
    return f"Run it:  hil run --policy {shlex.quote(str(policy_path))} --port mock"


def _format_summary(summary: TrainingResult) -> str:
    from hil.storage.training_directory import POLICY_FILE

    algorithm, policy_path = summary["algo"], Path(summary["folder"], POLICY_FILE)
    iteration_unit = (
        "generation" if algorithm.startswith("es-") else "round" if algorithm == "ppo" else "episode"
    )
    lines = [
        f"Trained {algorithm} to {iteration_unit} {summary['iterations']:,}: "
        f"{summary['steps']:,} steps in {summary['seconds']:.1f} s."
    ]
    if summary["reached_at"]:
        lines.append(
            f"The average return met {summary['threshold']:,.6g} at {iteration_unit} "
            f"{summary['reached_at']:,}, after {summary['reached_seconds']:.1f} s."
        )
    elif summary["threshold"] is not None:
        lines.append(
            f"The average return did not meet {summary['threshold']:,.6g}; "
            f"its maximum was {summary['best_average']:,.6g}."
        )
    policy_origin = f"from {iteration_unit} {summary['policy_from']:,}"
    if not summary["policy_from"]:
        policy_origin = "the initial controller, on which training did not improve,"
    lines.append(f"{policy_path} is {policy_origin} and returns {summary['policy_return']:,.6g}.")
    if summary["policy_crashes"]:
        lines.append("It does not finish the task safely: train for longer, or with another --seed.")
    elif not summary["environment"]:
        lines.append(_format_run_hint(policy_path))
    return "\n".join(lines)
