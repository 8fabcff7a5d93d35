"""Mutant generation for C source: one small edit per mutant."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_REPLACEMENTS = {
    " < ": (" <= ", " >= "),
    " <= ": (" < ", " > "),
    " > ": (" >= ", " <= "),
    " >= ": (" > ", " < "),
    " == ": (" != ",),
    " != ": (" == ",),
    " && ": (" || ",),
    " || ": (" && ",),
    " + ": (" - ",),
    " - ": (" + ",),
    " * ": (" / ",),
    " / ": (" * ",),
    " & ": (" | ",),
    " | ": (" & ",),
    " += ": (" -= ", " = "),
    " -= ": (" += ", " = "),
    " *= ": (" /= ", " = "),
    " |= ": (" = ",),
    "hil_is_positive": ("hil_is_negative",),
    "hil_is_negative": ("hil_is_positive",),
    "hil_min": ("hil_max",),
    "hil_max": ("hil_min",),
    "hil_abs": ("",),
    "true": ("false",),
    "false": ("true",),
    "transit_envelope": ("running_envelope",),
    "running_envelope": ("transit_envelope",),
}
_TOKEN_PATTERN = re.compile(
    "|".join(rf"\b{token}\b" if token[0].isalpha() else re.escape(token) for token in _REPLACEMENTS)
)
_NEGATION_PATTERN = re.compile(r"(?<![\w)\]-])[!-](?=[\w(])")
_NUMBER_PATTERN = re.compile(r"(?<![\w.])(\d+)(?=(?:\.\d+f|U)?\b)")
_CONDITION_PATTERN = re.compile(r"\bif \(([^;{]+)\) \{")
# An assignment, an increment, a call or a bare return, but not a declaration.
_STATEMENT_PATTERN = re.compile(
    r"^ +((?:return|break|[\w*.>\[\]+-]+(?: [-+*|]?= [^;]+|\([^;]*\)|(?<=\+\+)));)", re.MULTILINE
)
_EXCLUDED_PATTERN = re.compile(r"/\*.*?\*/|^#(?!define)[^\n]*|^static inline[^\n]*", re.DOTALL | re.MULTILINE)


class Mutant(NamedTuple):
    path: Path
    line_number: int
    name: str  # the mutated line, with «old → new»; independent of all other lines
    source: str


def _find_edits(code: str) -> Iterator[tuple[int, int, str]]:
    """Yield the start offset, end offset and replacement of each edit."""
    for match in _TOKEN_PATTERN.finditer(code.replace("&&\n", "&& ").replace("||\n", "|| ")):
        for replacement in _REPLACEMENTS[match[0]]:
            yield *match.span(), replacement
    for match in _NEGATION_PATTERN.finditer(code):
        yield *match.span(), ""
    for match in _NUMBER_PATTERN.finditer(code):
        yield *match.span(), str(int(match[0]) + 1)
    for match in _CONDITION_PATTERN.finditer(code):
        yield *match.span(1), "true"
        yield *match.span(1), "false"
    for match in _STATEMENT_PATTERN.finditer(code):
        yield *match.span(1), ";"


def generate_mutants(path: Path) -> Iterator[Mutant]:
    source = path.read_text()
    code = _EXCLUDED_PATTERN.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), source)
    for start, end, replacement in sorted(_find_edits(code)):
        prefix, suffix = code[code.rfind("\n", 0, start) + 1 : start], code[end : code.index("\n", end)]
        name = " ".join(f"{prefix} « {code[start:end]} → {replacement} » {suffix}".split())
        yield Mutant(path, code.count("\n", 0, start) + 1, name, source[:start] + replacement + source[end:])
