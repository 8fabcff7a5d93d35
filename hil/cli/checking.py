"""hil check."""

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

import typer

from hil import api
from hil.cli.common import (
    ConfigOption,
    JsonOption,
    PolicyOption,
    SetOption,
    format_number,
    format_table,
    print_result,
    print_to_stderr,
)
from hil.errors import CheckFailed

if TYPE_CHECKING:
    from hil.analysis.boundedness import PlantBounds
    from hil.analysis.stability_check import CheckResult, EquilibriumResult

commands = typer.Typer()


@commands.command("check")
def check_policy(
    policy: PolicyOption,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check a policy before it drives a rig: stability, margins and a dry run."""
    result = api.check(policy, config, overrides or ())
    print_result(result, _format_check_result(result), as_json)
    if not result["passed"]:
        raise typer.Exit(CheckFailed.exit_code)
    config_options = ["--config", config] if config else []
    config_options += [f"--set={override}" for override in overrides or ()]
    print_to_stderr(
        "Next: " + shlex.join(["hil", "run", "--policy", policy, *config_options, "--port", "mock"])
    )


def _format_check_result(result: CheckResult) -> str:
    dry_run = result["dry_run"]
    header = ["reference, m", "equilibrium, m", "radius", "gain margin", "delay margin, ms", "slowest poles"]
    return "\n".join(
        [
            *_format_plant_bounds(result["plant"], result["travel"]),
            "The closed loop, linearised",
            *format_table([header, *map(_format_equilibrium_row, result["closed_loop"])]),
            f"A dry run of {dry_run['duration']:g} s",
            f"  from {dry_run['lowest']:.4g} to {dry_run['highest']:.4g} m, "
            f"peak force {dry_run['peak_force']:.3g} N, "
            f"final error {format_number(dry_run['final_error'], scale=1000)} mm",
            *(f"warning: {message}" for message in result["warnings"]),
            *(f"failure: {message}" for message in result["failures"]),
            f"{result['policy']} {'passes' if result['passed'] else 'fails'} the check.",
        ]
    )


def _format_plant_bounds(bounds: PlantBounds, travel: Sequence[float]) -> list[str]:
    lines = ["The open-loop plant", f"  eigenvalues      {_format_poles(bounds['eigenvalues'])} rad/s"]
    if bounds["lyapunov"] is None:
        return [*lines, "  Without both a spring and a damper it has no bound: safety depends on the guard."]
    matrix_text = ", ".join("[" + ", ".join(map(format_number, row)) + "]" for row in bounds["lyapunov"])
    travel_text = f"the travel of {travel[0]:g} to {travel[1]:g} m"
    return [
        *lines,
        f"  Lyapunov matrix  [{matrix_text}]",
        f"  ultimate bound   {format_number(bounds['ultimate_bound'])} m under any allowed force "
        f"({format_number(bounds['lyapunov_bound'])} m from the Lyapunov matrix)",
        f"  That exceeds {travel_text}, so safety depends on the guard."
        if bounds["exceeds_travel"]
        else f"  That lies within {travel_text}.",
    ]


def _format_equilibrium_row(equilibrium: EquilibriumResult) -> list[str]:
    margin_cells = ["unstable" if equilibrium["poles"] else "-", "-"]
    if equilibrium["stable"]:
        margin_cells = [
            f"{format_number(equilibrium['lower_gain_margin'], '0')} to "
            f"{format_number(equilibrium['gain_margin'], 'over 16')}",
            format_number(equilibrium["delay_margin"], "over 12 ticks", 1000),
        ]
    position = equilibrium["rests_at"]
    return [
        f"{equilibrium['reference']:.4g}",
        "none" if position is None else f"{round(position, 5) + 0:.4g}",  # + 0 turns -0.0 into 0.0
        format_number(equilibrium["radius"]),
        *margin_cells,
        _format_poles(equilibrium["poles"][:4]),
    ]


def _format_poles(poles: Sequence[Sequence[float]]) -> str:
    """Format [real, imaginary] pairs, with one entry per conjugate pair."""
    return ", ".join(
        f"{real_part:.3g}" + (f"±{imaginary_part:.3g}j" if imaginary_part else "")
        for real_part, imaginary_part in poles
        if imaginary_part >= 0
    )
