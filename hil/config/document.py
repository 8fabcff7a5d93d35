"""Parse YAML into dicts and lists. Scalars stay strings, so that only the schema determines their type."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from hil.errors import BadInput

MAX_BYTES = 256 * 1024
MAX_NESTING_DEPTH = 12
_NULL_LITERALS = {"~", "null"}
_TAB_WIDTH = 2  # that of "- ", so that a tab also aligns the keys of a list item
# Text copied from a web page or a word processor contains no-break, thin and zero-width spaces.
_SPACE_TRANSLATION = str.maketrans("\u00a0\u2009\u202f\u3000", "    ", "\u200b\ufeff")
_TYPOGRAPHIC_QUOTES_PATTERN = re.compile("[\u2018-\u201e](.*)[\u2018-\u201e]")
_TYPOGRAPHIC_MINUS_PATTERN = re.compile("^[\u2212\u2013](?=[0-9.])")


def require_file(path: Path, kind: str, builtin_names: Iterable[str]) -> None:
    """Raise unless `path` exists. The message calls it a `kind` file and lists the alternatives."""
    if path.exists():
        return
    # Windows hides the .txt that Notepad appends.
    similar_paths = [
        candidate for suffix in (".txt", ".yaml", ".yml") if (candidate := Path(f"{path}{suffix}")).is_file()
    ]
    suggestion = f" (did you mean {similar_paths[0]}?)" if similar_paths else ""
    raise BadInput(f"no {kind} file {path}{suggestion}; the built-in names are {', '.join(builtin_names)}")


def read_builtin_document(path: Path) -> Any:
    return parse_document(path.read_text(encoding="utf-8"), str(path))


def read_document(path: Path) -> Any:
    """Read a user's file, in any encoding that `decode_text` supports."""
    from hil.text import decode_text  # slow to import, and built-in files do not need it

    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}") from error
    _check_size(len(content), str(path))
    text = decode_text(content)
    if not text.translate(_SPACE_TRANSLATION).strip():
        raise BadInput(f"{path} is empty; check that it was saved")
    if text.startswith("{\\rtf"):
        raise BadInput(f"{path} is rich text (RTF); save it as plain text")
    return parse_document(text, str(path))


def parse_document(text: str, origin: str) -> Any:
    """Parse `text`, naming `origin` in errors. Keys are lowercased; duplicates, aliases and tags raise.

    An omitted value is "", not None: null is a meaningful value of some keys, so it must be explicit.
    """
    _check_size(len(text), origin)
    text = _normalize_whitespace(text, origin)
    try:
        events = yaml.parse(text, Loader=yaml.BaseLoader)
        documents = [
            _parse_node(next(events), events, origin, 0)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
    except yaml.MarkedYAMLError as error:
        location = origin
        if mark := error.problem_mark:
            line = "".join(text.splitlines()[mark.line : mark.line + 1]).strip()
            location += f", line {mark.line + 1}" + (f" ({line!r:.60})" if line else "")
        hint = (
            "Write a path with / or in single quotes"
            if "escape" in str(error.problem)
            else "Write `key: value`, indent a section's keys equally and start a title or comment with #"
        )
        raise BadInput(f"{location}: not valid YAML: {error.problem}. {hint}") from error
    except yaml.YAMLError as error:
        raise BadInput(
            f"{origin} is not plain text in UTF-8, UTF-16 or cp1252: {str(error).splitlines()[0]}"
        ) from error
    documents = [document for document in documents if document not in (None, "")]
    if len(documents) > 1:
        raise BadInput(f"{origin} contains more than one YAML document; remove the --- between them")
    return documents[0] if documents else None


def _check_size(size: int, origin: str) -> None:
    if size > MAX_BYTES:
        raise BadInput(f"{origin} is larger than {MAX_BYTES // 1024} KiB, the limit for settings")


def _normalize_whitespace(text: str, origin: str) -> str:
    """Return `text` with only plain spaces. Raise if its nesting could depend on the width of a tab."""
    text = text.translate(_SPACE_TRANSLATION)
    first_indentation = None
    for line_number, line in enumerate(text.splitlines(), start=1):
        if match := re.match(r"([ \t]+)[^\s#]", line):
            first_indentation = first_indentation or match[1]
            if match[1][0] != first_indentation[0] or " \t" in match[1]:
                raise BadInput(f"{origin}, line {line_number}: the indentation mixes tabs and spaces")
    return text.expandtabs(_TAB_WIDTH)


def _parse_node(event: Any, events: Iterator[Any], origin: str, depth: int) -> Any:
    """Parse the node that starts with `event`, consuming its children from `events`."""
    location = f"{origin}, line {event.start_mark.line + 1}"
    if depth > MAX_NESTING_DEPTH:
        raise BadInput(f"{location}: nested more than {MAX_NESTING_DEPTH} levels deep")
    if isinstance(event, yaml.AliasEvent) or event.tag:
        raise BadInput(f"{location}: YAML aliases and tags are not supported; write a literal value")
    if isinstance(event, yaml.ScalarEvent):
        return None if not event.style and event.value.lower() in _NULL_LITERALS else _read_scalar(event)
    if isinstance(event, yaml.SequenceStartEvent):
        items, item_events = [], []
        for item_event in _iterate_children(events):
            items.append(_parse_node(item_event, events, origin, depth + 1))
            item_events.append(item_event)
        _reject_commas_in_numbers(item_events, location)
        return items
    mapping: dict[str, Any] = {}
    value_event = None
    for key_event in _iterate_children(events):
        location = f"{origin}, line {key_event.start_mark.line + 1}"
        if not isinstance(key_event, yaml.ScalarEvent):
            raise BadInput(f"{location}: a key must be a scalar")
        if _is_split_number(value_event, key_event):
            raise _create_comma_error(value_event, key_event, location)
        key = _read_scalar(key_event).strip().lower()
        if key in mapping:
            raise BadInput(f"{location}: the key '{key}' is repeated")
        value_event = next(events)
        mapping[key] = _parse_node(value_event, events, origin, depth + 1)
    return mapping


def _read_scalar(event: Any) -> str:
    """Undo a word processor's substitution of quotes and minus signs."""
    text: str = event.value
    if not event.style and (match := _TYPOGRAPHIC_QUOTES_PATTERN.fullmatch(text)):
        text = match[1]
    return _TYPOGRAPHIC_MINUS_PATTERN.sub("-", text)


def _reject_commas_in_numbers(item_events: list[Any], location: str) -> None:
    """Accept [64,64], but not [1,5, 2,25] or [0,05], which YAML would read as other numbers than intended."""
    pairs = list(pairwise(item_events))
    has_spaced_separator = any(right.start_mark.index > left.end_mark.index + 1 for left, right in pairs)
    for left, right in pairs:
        if _is_split_number(left, right) and (has_spaced_separator or re.match(r"0\d", right.value)):
            raise _create_comma_error(left, right, location)


def _is_split_number(left_event: Any, right_event: Any) -> bool:
    """Return whether the events are two integers with only a comma between them."""
    return (
        all(isinstance(event, yaml.ScalarEvent) and not event.style for event in (left_event, right_event))
        and right_event.start_mark.index == left_event.end_mark.index + 1
        and re.fullmatch(r"[-+]?\d+,\d+", f"{left_event.value},{right_event.value}") is not None
    )


def _create_comma_error(left_event: Any, right_event: Any, location: str) -> BadInput:
    return BadInput(
        f"{location}: {left_event.value},{right_event.value} is ambiguous: write numbers with decimal points "
        "and no thousands separator, and put a space after each comma between values"
    )


def _iterate_children(events: Iterator[Any]) -> Iterator[Any]:
    while not isinstance(event := next(events), yaml.CollectionEndEvent):
        yield event
