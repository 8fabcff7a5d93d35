"""Interpret column headings: the name, the unit and the quantity that they denote."""

import re
from typing import NamedTuple

from hil.errors import BadInput
from hil.storage.tables.units import SIUnit, find_conversion_factor, find_si_unit, is_common_unit

_MAX_HEADING_LENGTH = 200
_BRACKET_PATTERN = re.compile(r"[(\[{<]\s*([^()\[\]{}<>]*?)\s*[)\]}>]")
_NO_UNIT_PATTERN = re.compile(
    r"|t|-+|\d+|(?i:measured|actual|filtered|smoothed|mean|avg)"
)  # x(t), x [-], x[0]
# A unit with a factor (x*1000, x_x100, pos_0.1mm), or one in another script.
_UNCONVERTIBLE_UNIT_PATTERN = re.compile(
    r"[*\u00d7/] ?\d.*|[ _]x10+\b|[ _]\d[\d.]* ?[cmu]?[msN]\b|[,/] ?[^\x00-\x7f]+$"
)
_WORD_PATTERN = re.compile(r"[^\W\d_]+|\d+|(?<=.)[%°]")
# Within timeMs, posmm and xref.
_WORD_BOUNDARY_PATTERN = re.compile(
    r"(?<=[a-z]{2})(?=[A-Z])|(?<=\b[tx])(?=[A-Z])|(?<=[a-z])(?=[cm]m\b)|(?<=\b[xy])(?=ref|des|cmd)"
)
_RUN_LABEL_PATTERN = re.compile(r"\b(run|data set|latest|trial|ch|channel|sensor)\b( \d+| [a-z]\b)*")
# With one of these words, a heading denotes something derived from the quantity that it names.
_DERIVED_WORDS = frozenset(
    "v vx vy vel velocity speed dot ddot ax ay acc accel acceleration rate per error err delta diff dt "  # noqa: SIM905
    "step interval period max min".split()
)


class Quantity(NamedTuple):
    """A physical quantity that a column can contain."""

    label: str
    dimension: str
    si_unit: SIUnit
    aliases: tuple[str, ...]  # the names that denote it, in order of precedence
    keywords: tuple[str, ...]  # the words that denote it within a longer name
    short_units: tuple[str, ...]  # those that are not taken for a subscript
    excluded_words: tuple[str, ...] = ()


_REFERENCE_WORDS = (
    "reference",
    "ref",
    "setpoint",
    "target",
    "desired",
    "des",
    "goal",
    "command",
    "cmd",
    "soll",
)
_POSITION_WORDS = ("position", "pos", "displacement", "distance")
TIME = Quantity(
    "time",
    "time",
    "s",
    aliases=("t", "time", "timestamp", "tout"),
    keywords=("time", "timestamp", "elapsed"),
    short_units=("s", "h"),
    excluded_words=("duration", "hold", "dwell"),
)
FORCE = Quantity(
    "force",
    "force",
    "N",
    aliases=("u", "force", "f", "input", "current", "voltage"),
    keywords=("force",),
    short_units=("n", "a", "v", "g", "%"),
)
POSITION = Quantity(
    "position",
    "length",
    "m",
    aliases=("x", *_POSITION_WORDS, "y", "output", "counts", "encoder"),
    keywords=_POSITION_WORDS,
    short_units=("m", "in", "v", "%", "°"),
    excluded_words=("r", "set", *_REFERENCE_WORDS),
)
REFERENCE = POSITION._replace(
    label="reference", aliases=("r", *_REFERENCE_WORDS), keywords=_REFERENCE_WORDS, excluded_words=()
)
_QUANTITIES = (TIME, FORCE, POSITION, REFERENCE)
_ALIASES = frozenset(alias for quantity in _QUANTITIES for alias in quantity.aliases)
_KEYWORDS = frozenset(keyword for quantity in _QUANTITIES for keyword in quantity.keywords)
# Names that state what the column is measured in.
_NAMES_WITH_UNITS = {
    "current": ("current", "amps"),
    "amps": ("current", "amps"),
    "voltage": ("voltage", "volts"),
    "volts": ("voltage", "volts"),
    "counts": ("counts", "counts"),
    "encoder": ("encoder", "counts"),
}


class Heading(NamedTuple):
    text: str  # as in the file
    name: str = ""  # lower-case words, without the unit
    unit: str = ""

    def has_name(self, name: str) -> bool:
        """Return whether `name`, in lower case, is the heading without its unit."""
        return name in (self.name, _BRACKET_PATTERN.sub("", self.text).strip().lower()) or (
            bool(self.name) and re.split(r"[\W_]+", name) == self.name.split()
        )

    def can_denote(self, quantity: Quantity) -> bool:
        """Return False if the name says that the column contains something else."""
        return not {*_DERIVED_WORDS, *quantity.excluded_words} & set(
            _RUN_LABEL_PATTERN.sub("", self.name).split()
        )

    def denotes_any_quantity(self) -> bool:
        return any(self.rank_match(quantity) for quantity in _QUANTITIES)

    def has_name_of(self, quantity: Quantity) -> bool:
        """Return whether the name alone, without the unit, denotes `quantity`."""
        return self._replace(unit="").rank_match(quantity) is not None

    def has_dimension(self, quantity: Quantity) -> bool:
        return bool(self.unit) and find_si_unit(self.unit) == quantity.si_unit

    def rank_match(self, quantity: Quantity) -> tuple[bool, int] | None:
        """Return how well the heading denotes `quantity`, lowest first, or None if it does not."""
        base_name = _RUN_LABEL_PATTERN.sub("", self.name).strip(" 0123456789")
        if self.name in quantity.aliases:
            rank = quantity.aliases.index(self.name)
        elif not self.can_denote(quantity):
            return None
        elif base_name in quantity.aliases or set(self.name.split()) & set(quantity.keywords):
            rank = len(quantity.aliases)
        elif self.has_dimension(quantity):
            rank = len(quantity.aliases) + 1
        else:
            return None
        # Among headings that merely resemble the quantity, one in an unusable unit comes last.
        return bool(self.unit) and not self.has_dimension(quantity) and rank >= len(quantity.aliases), rank


def parse_heading(text: str, unit_cell: str = "") -> Heading:
    """Split a heading such as `Time (ms)`, `time/ms` or `millis`. `unit_cell` is from a row of units."""
    text, row_unit = text.strip(), strip_brackets(unit_cell)
    source = text[:_MAX_HEADING_LENGTH]
    if len(source) > 2 and source.isupper():
        source = source.lower()  # MN is then mN
    words, unit = _split_name_and_unit(source)
    name = " ".join(words).lower()
    if not _NO_UNIT_PATTERN.fullmatch(row_unit):
        if unit and not are_equal_units(unit, row_unit) and name != unit.lower():
            raise BadInput(f"the heading '{text:.40}' contradicts the unit '{row_unit:.40}' in the units row")
        text, unit = text if unit else f"{text} ({row_unit})".strip(), row_unit
    name, implied_unit = _NAMES_WITH_UNITS.get(name, (name, ""))
    return Heading(text, name, unit or implied_unit)


def are_equal_units(first_unit: str, second_unit: str) -> bool:
    si_unit = find_si_unit(first_unit)
    if si_unit is None:
        return first_unit.lower() == second_unit.lower()
    return find_conversion_factor(first_unit, si_unit) == find_conversion_factor(second_unit, si_unit)


def strip_brackets(cell: str) -> str:
    return cell.strip().strip("()[]{}<>").strip()


def has_column_name(cell: str) -> bool:
    """Return whether `cell` is more than a unit."""
    words = {word.lower() for word in _WORD_PATTERN.findall(cell)}
    return bool(words & _KEYWORDS) or cell.lower() in _ALIASES - {"counts"} or "(" in cell or "[" in cell


def _split_name_and_unit(text: str) -> tuple[list[str], str]:
    """Return the words of the name, and the unit."""
    bracketed_units = [
        unit for unit in _BRACKET_PATTERN.findall(text) if not _NO_UNIT_PATTERN.fullmatch(unit)
    ]
    text = _WORD_BOUNDARY_PATTERN.sub(" ", _BRACKET_PATTERN.sub(" ", text))
    if bracketed_units and not re.search(r"[*\u00d7x] ?10", text):
        return _WORD_PATTERN.findall(text), next(filter(is_common_unit, bracketed_units), bracketed_units[-1])
    if unit_match := _UNCONVERTIBLE_UNIT_PATTERN.search(text):
        unit = unit_match[0].strip(" _,/")
        if not is_common_unit(unit):
            return _WORD_PATTERN.findall(text[: unit_match.start()]), unit
    words = _WORD_PATTERN.findall(text)
    unit_indices = [index for index in range(len(words)) if _is_unit_word(words, index)]
    if (
        unit_indices and words[unit_indices[0]].lower() == "in" and unit_indices[0] < len(words) - 1
    ):  # x in mm
        return words[: unit_indices[0]], "/".join(words[unit_indices[0] + 1 :])
    name_words = [word for index, word in enumerate(words) if index not in unit_indices]
    unit = "/".join(words[index] for index in unit_indices)
    return name_words or ([unit] if unit.lower() in _NAMES_WITH_UNITS else []), unit


def _is_unit_word(words: list[str], index: int) -> bool:
    word, previous_word = words[index].lower(), words[index - 1].lower() if index else ""
    if word in {*_ALIASES, *_NAMES_WITH_UNITS} - {"counts"} or not is_common_unit(words[index]):
        return False
    if len(word) > 1 and (word != "in" or index < len(words) - 1):
        return True
    # F_in and x_a have subscripts, and `Channel A` has a label.
    quantity = next((quantity for quantity in _QUANTITIES if previous_word in quantity.aliases), None)
    return (
        word in quantity.short_units
        if quantity
        else bool(index) and not _RUN_LABEL_PATTERN.match(previous_word)
    )
