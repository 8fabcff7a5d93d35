"""`identify`."""

from pathlib import Path

from hil.config import ConfigSource, Overrides
from hil.identification.columns import ColumnSelector, Scales, TableOptions
from hil.identification.pipeline import identify_log, load_input_log, prepare_output_files
from hil.identification.results import IdentificationResult
from hil.storage.files import OptionalPath, PathSource


def identify(
    log: PathSource,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    *,
    time: ColumnSelector = None,
    force: ColumnSelector = None,
    position: ColumnSelector = None,
    rate: float | None = None,
    time_unit: str | None = None,
    sheet: str | None = None,
    force_scale: float | None = None,
    position_scale: float | None = None,
    out: OptionalPath = None,
    plot: PathSource | bool = False,
) -> IdentificationResult:
    """Fit the plant model to a log.

    Args:
        log: A run directory, or a table: text, a workbook or a MATLAB file.
        config: The base of the written configuration: a built-in name, a YAML file or a `Config`.
            None selects the run's own, or `default` for a table.
        overrides: Settings to change, as a mapping of dotted keys or as `key=value` strings.
        time: The heading or 1-based number of a table's time column. None detects it.
        force: The same for the force column, or `none` for a free decay.
        position: The same for the position column.
        rate: The sample rate of a table in Hz, in place of a time column.
        time_unit: The unit of a time column that states none, such as `ms`.
        sheet: The sheet of a workbook. None selects the only one with data.
        force_scale: Newtons per unit of a force column that states no unit of force.
        position_scale: Metres per unit of a position column that states no unit of length.
        out: A new file for the configuration (.yaml), the result (.json) or the plot (.png, .pdf, .svg).
        plot: A new file for the plot, True for a new directory under runs/, or False for no plot.

    Returns:
        The model; check `trustworthy`. If it is false, `problems` says why, and no configuration is written.
    """
    output_files = prepare_output_files(out, plot)
    options = TableOptions(time, force, position, rate, time_unit, sheet)
    input_log = load_input_log(Path(log), options, Scales(force_scale, position_scale), config, overrides)
    return identify_log(input_log, output_files)
