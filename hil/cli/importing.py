"""hil import."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from hil import api
from hil.cli.common import ConfigOption, JsonOption, SetOption, print_result, print_to_stderr

commands = typer.Typer()


@commands.command("import")
def import_policy(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX file exported by another tool.")],
    observation: Annotated[
        str, typer.Option(metavar="NAMES", help="The model's inputs in order, e.g. x,v,r,e,de,ie.")
    ],
    action_scale: Annotated[
        float,
        typer.Option(metavar="N", help="Newtons per unit of output: 1 if it outputs newtons, else e.g. 10."),
    ],
    output_path: Annotated[Path, typer.Option("--out", metavar="FILE", help="The policy file to write.")],
    output: Annotated[
        str | None,
        typer.Option(metavar="NAME|N", help="Which output is the action, if it has several; counted from 1."),
    ] = None,
    action_offset: Annotated[float, typer.Option(metavar="N", help="Newtons added after scaling.")] = 0.0,
    mean: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Subtracted from the inputs, one value per input.")
    ] = None,
    std: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="Divides the inputs, after --mean.")
    ] = None,
    clip: Annotated[
        float | None, typer.Option(metavar="C", help="Clips the normalized inputs to [-C, C].")
    ] = None,
    action_clip: Annotated[
        float | None, typer.Option(metavar="X", help="Clips the output to [-X, X], before --action-scale.")
    ] = None,
    frame_stack: Annotated[
        int, typer.Option(metavar="N", help="The model takes the last N observations, oldest first.")
    ] = 1,
    state: Annotated[
        list[str] | None,
        typer.Option(
            metavar="IN:OUT", help="A recurrent state's input, and the output that feeds it. Repeatable."
        ),
    ] = None,
    config: ConfigOption = None,
    overrides: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a manifest to an ONNX model from another tool, so that hil can run it."""
    result = api.import_policy(
        model,
        config,
        overrides or (),
        observation=observation,
        action_scale=action_scale,
        out=output_path,
        output=output,
        action_offset=action_offset,
        mean=mean,
        std=std,
        clip=clip,
        action_clip=action_clip,
        frame_stack=frame_stack,
        state=state or (),
    )
    inputs_text = ", ".join(result["features"])
    if result["frame_count"] > 1:
        inputs_text = f"{result['frame_count']} frames of {inputs_text}"
    if result["state_size"]:
        inputs_text += f" and a state of size {result['state_size']}"
    summary = f"Wrote {output_path}: {inputs_text} to newtons, every {result['period']:g} s."
    print_result(result, summary, as_json)
    print_to_stderr("Next: " + shlex.join(["hil", "check", "--policy", str(output_path)]))
