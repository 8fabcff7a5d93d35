"""A parsed table: find its columns and convert them to numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hil.errors import BadInput
from hil.storage.tables.headings import Heading, Quantity, are_equal_units
from hil.storage.tables.numbers import UNIT_SUFFIX, AmbiguousNumberError, is_number, parse_numbers
from hil.storage.tables.units import find_conversion_factor, is_common_unit

_MISSING_VALUE_MARKERS = ("nan", "-nan", "na", "n/a", "#n/a", "null", "none", "-", "--")


class Grid(NamedTuple):
    """What the reader of a file format returns."""

    headings: list[Heading]  # empty without a header
    cells: pd.DataFrame  # indexed by line number, with columns numbered from 0; NaN where empty
    decimal_mark: str | None = "."  # None if the first rows do not determine it
    separator: str = ","
    metadata_text: str = ""  # the text beside the data, such as titles


class Column(NamedTuple):
    values: NDArray[np.float64]  # in `unit`; NaN where a value is missing
    unit: str  # as the file states it; empty if it does not


@dataclass(frozen=True)
class Table:
    """Row and column indices start at 0."""

    path: Path
    headings: list[Heading]
    cells: pd.DataFrame
    decimal_mark: str | None
    separator: str
    metadata_text: str

    @property
    def column_count(self) -> int:
        return self.cells.shape[1]

    def get_heading(self, column_index: int) -> Heading:
        return self.headings[column_index] if self.headings else Heading("")

    def format_location(self, row_index: int) -> str:
        return f"{self.path}, line {self.cells.index[row_index]}"

    def describe_column(self, column_index: int) -> str:
        text = self.get_heading(column_index).text
        return f"column {column_index + 1}" + (f" ({text[:40]!r})" if text else "")

    def describe_columns(self) -> str:
        if not self.headings:
            return f"it has {self.column_count} column{'s' * (self.column_count > 1)} and no header"
        return "its columns are " + ", ".join(repr(heading.text[:40]) for heading in self.headings[:20])

    def resolve_column(self, selector: str | int) -> int:
        """Return the index of the column that `selector` names: a heading, or a column number from 1."""
        name = str(selector).strip().lower()
        indexed_headings = list(enumerate(self.headings))
        indices = [index for index, heading in indexed_headings if name == heading.text.lower()] or [
            index for index, heading in indexed_headings if heading.has_name(name)
        ]
        if len(indices) > 1:
            raise BadInput(
                f"{self.path} has {len(indices)} columns named '{selector}'; specify a column number"
            )
        if indices:
            return indices[0]
        if name.isdecimal() and len(name) < 9 and 1 <= int(name) <= self.column_count:
            return int(name) - 1
        raise BadInput(f"{self.path} has no column '{selector}': {self.describe_columns()}")

    def find_columns(self, quantity: Quantity, candidate_indices: list[int]) -> list[int]:
        """Return those candidates whose headings denote `quantity` best, preferring those with data."""
        ranks = {
            index: (not self._contains_data(index), rank)
            for index in candidate_indices
            if (rank := self.get_heading(index).rank_match(quantity)) is not None
            and (self._contains_data(index) or self.get_heading(index).name in quantity.aliases)
        }
        best_rank = min(ranks.values(), default=None)
        best_indices = [index for index, rank in ranks.items() if rank == best_rank]
        if best_indices and not self.get_heading(best_indices[0]).has_dimension(quantity):
            # Beside `Position (mm)`, a bare `x` may be the sensor's raw reading.
            headings = {index: self.get_heading(index) for index in ranks if index not in best_indices}
            best_indices += [
                index
                for index, heading in headings.items()
                if heading.has_dimension(quantity) and heading.has_name_of(quantity)
            ]
        return best_indices

    def find_data_columns(self) -> list[int]:
        """Return the indices of the columns that contain numbers or clock times, rather than labels."""
        return [index for index in range(self.column_count) if self._contains_data(index)]

    def find_metadata_unit(self, quantity: Quantity) -> str | None:
        """Return a unit other than the SI unit that a remark gives `quantity`, as in `position in mm`."""
        names = "|".join((*quantity.aliases, *quantity.keywords, "unit"))
        pattern = (
            rf"(?i)\b(?:{names})s?(?:(?: is| are)? in |:? ?[(\[]| |(?<=unit): ?|(?<=units): ?)(\w{{1,20}})"
        )
        units: list[str] = re.findall(pattern, self.metadata_text)
        return next(
            (unit for unit in units if find_conversion_factor(unit, quantity.si_unit) not in (None, 1)), None
        )

    def get_strings(self, column_index: int) -> pd.Series[str]:
        """Return the cells that are not missing, as text."""
        strings = self.cells[column_index].dropna().astype(str).str.strip()
        return strings[~strings.str.lower().isin(("", *_MISSING_VALUE_MARKERS))]

    def parse_column(self, column_index: int) -> Column:
        """Return the numbers of a column, with the unit that its heading or its cells state."""
        numbers = self.cells[column_index]
        unit = self.get_heading(column_index).unit or self._find_adjacent_unit(column_index)
        if self.decimal_mark == "." and numbers.dtype.kind not in "fiu":
            with suppress(ValueError):  # many times faster, if all cells are plain numbers
                numbers = pd.to_numeric(numbers)
        if numbers.dtype.kind in "fiu":
            is_invalid = np.isinf(numbers)
        else:
            strings, unit = self._split_units(column_index, unit)
            try:
                numbers = parse_numbers(strings, self.decimal_mark, self.separator)
            except AmbiguousNumberError as error:
                raise self.create_cell_error(
                    error.line_number,
                    column_index,
                    "in which the mark could separate decimals or thousands. "
                    "Use one mark for all decimals, and no thousands separators",
                ) from error
            is_invalid = ~np.isfinite(numbers)
        for line_number in numbers.index[is_invalid][:1]:
            raise self.create_cell_error(line_number, column_index, "which is not a finite number")
        if numbers.isna().all():
            raise BadInput(f"{self.path}: {self.describe_column(column_index)} is empty")
        return Column(numbers.reindex(self.cells.index).to_numpy(np.float64), unit)

    def create_cell_error(self, line_number: int, column_index: int, explanation: str) -> BadInput:
        cell = self.cells[column_index][line_number]
        content = (
            "is empty or NaN" if pd.isna(cell) else f"contains {str(cell).strip()[:40]!r}, {explanation}"
        )
        return BadInput(f"{self.path}, line {line_number}: {self.describe_column(column_index)} {content}")

    def _contains_data(self, column_index: int) -> bool:
        cells = self.cells[column_index].dropna().head(20).astype(str).str.strip()
        return any(is_number(cell) or (":" in cell and cell[0].isdecimal()) for cell in cells)

    def _find_adjacent_unit(self, column_index: int) -> str:
        """Return the unit that the next column repeats in each row, as in `0.02 s 1.3 mm`, if it does."""
        next_index = column_index + 1
        if next_index == self.column_count or self._contains_data(next_index):
            return ""
        if (name := self.get_heading(next_index).name) and "unit" not in name:
            return ""
        units = self.get_strings(next_index).drop_duplicates()
        if units.empty or not is_common_unit(units.iloc[0]):
            return ""
        for line_number in units.index[1:2]:
            raise self.create_cell_error(line_number, next_index, f"but the first row is in {units.iloc[0]}")
        return str(units.iloc[0])

    def _split_units(self, column_index: int, heading_unit: str) -> tuple[pd.Series[str], str]:
        """Return the cells without the unit that follows each number, and the unit of the column."""
        strings = self.get_strings(column_index)
        cell_units = strings.str.extract(rf"[\d.,]\s?({UNIT_SUFFIX})$", expand=False).fillna("")
        if not (cell_units != "").any():
            return strings, heading_unit
        unit = heading_unit or str(cell_units.mode().iloc[0])
        for line_number, cell_unit in cell_units.drop_duplicates().items():
            if not are_equal_units(cell_unit or heading_unit, unit):
                explanation = f"but the column is in {unit}" if unit else "which is not a finite number"
                raise self.create_cell_error(int(str(line_number)), column_index, explanation)
        return strings.str.replace(rf"(?<=[\d.,])\s?{UNIT_SUFFIX}$", "", regex=True), unit
