"""MATLAB files, through SciPy."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.io import loadmat, whosmat

from hil.errors import BadInput
from hil.storage.tables.headings import Heading, parse_heading
from hil.storage.tables.limits import check_byte_count, check_shape
from hil.storage.tables.table import Grid

_MAX_STRUCT_DEPTH = 8
_MIN_LENGTH_FRACTION = 0.1  # of the longest variable; a shorter one is a parameter, not a signal
_CONTAINER_FIELDS = (
    "signals",
    "values",
    "value",
    "data",
)  # as Simulink names them; they say nothing of the content


def read_matlab_grid(path: Path) -> Grid:
    """Return the vectors and the columns of the matrices in a file, including those within structs."""
    try:
        check_byte_count(8 * sum(math.prod(shape) for _, shape, _ in whosmat(str(path))))
        variables = loadmat(path, simplify_cells=True)
    except NotImplementedError as error:
        raise BadInput("it is a MATLAB 7.3 file. Save it with save(FILE, '-v7')") from error
    except BadInput:
        raise
    except Exception as error:  # SciPy reports a corrupt file with many types of exception
        raise BadInput(f"it is not a readable MATLAB file: {error}") from error
    arrays = list(_find_arrays({name: value for name, value in variables.items() if name[:2] != "__"}, ()))
    if not arrays:
        raise BadInput(
            "it contains no numeric vector or matrix. Save a table or a timeseries as plain arrays, "
            "for example with table2struct(T, 'ToScalar', true)"
        )
    row_count = max(len(array) for _, _, array in arrays)
    arrays = [entry for entry in arrays if len(entry[2]) >= _MIN_LENGTH_FRACTION * row_count]
    check_shape(row_count, sum(array.shape[1] for _, _, array in arrays))
    # Simulink stores a copy of the time with each signal.
    arrays = list({(entry[0][-1], entry[1], entry[2].tobytes()): entry for entry in arrays}.values())
    cells = pd.concat([pd.DataFrame(array) for _, _, array in arrays], axis=1, ignore_index=True)
    cells.index += 1
    units = [
        str(unit)
        for name in variables
        if name.lower() in ("unit", "units")
        for unit in np.ravel(variables[name])
    ]
    metadata_text = "\n".join(f"unit: {unit}" for unit in units)
    if len(arrays) == 1 and cells.shape[1] > 1:
        return Grid([], cells, metadata_text=metadata_text)
    headings = [
        _create_heading(fields, unit, column_index + 1 if array.shape[1] > 1 else None)
        for fields, unit, array in arrays
        for column_index in range(array.shape[1])
    ]
    return Grid(headings, cells, metadata_text=metadata_text)


def _find_arrays(
    value: Any, fields: tuple[str, ...], unit: str = ""
) -> Iterator[tuple[tuple[str, ...], str, NDArray[np.float64]]]:
    """Yield the field names that lead to each array, its unit, and the array with a row for each sample."""
    if len(fields) > _MAX_STRUCT_DEPTH:
        return
    if isinstance(value, dict):
        texts = {name.lower(): field for name, field in value.items() if isinstance(field, str) and field}
        labels = tuple(texts[key] for key in ("name", "label") if key in texts and len(fields) > 1)
        for name, field in value.items():
            prefixes = (f"{name.lower()}_", *(("",) if name.lower() in _CONTAINER_FIELDS else ()))
            units = (texts.get(prefix + suffix) for prefix in prefixes for suffix in ("unit", "units"))
            yield from _find_arrays(field, (*fields, *labels, name), next(filter(None, units), ""))
    elif isinstance(value, list):
        for number, element in enumerate(value, 1):
            yield from _find_arrays(element, (*fields, str(number)))
    elif (
        isinstance(value, np.ndarray)
        and value.dtype.kind in "fiu"
        and value.ndim in (1, 2)
        and value.size > 1
    ):
        matrix = np.atleast_2d(value).astype(np.float64)
        yield fields, unit, matrix if matrix.shape[0] >= matrix.shape[1] else matrix.T


def _create_heading(fields: tuple[str, ...], unit: str, column_number: int | None) -> Heading:
    names = [name for name in fields if name.lower() not in _CONTAINER_FIELDS and not name.isdecimal()]
    suffix = "" if column_number is None else f"({column_number})"
    return parse_heading((names or fields)[-1], unit)._replace(text=".".join(fields) + suffix)
