"""Expand a sweep file into cells (one configuration each) and their trials (one seed each)."""

import itertools
import json
import math
import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, field_validator

from hil.config import Config, ConfigSource, Overrides, load_config
from hil.config.document import read_builtin_document, read_document, require_file
from hil.config.loading import flatten_settings, list_builtin_configs, validate_model
from hil.config.migrations import SWEEP_PLAN_FORMAT
from hil.config.section import Section, Seed
from hil.errors import BadInput
from hil.resources import get_resource_path
from hil.storage.files import PathSource
from hil.storage.references import load_reference
from hil.sweep.trial import Trial, create_trial

MAX_TRIAL_COUNT = 10_000

Settings = dict[str, Any]
# A section whose lines are all commented out has no value.
_NullableSettings = Annotated[Settings, BeforeValidator(lambda value: value or {})]


class SweepFile(Section):
    format: int = SWEEP_PLAN_FORMAT.version
    config: str | None = Field(None, min_length=1)
    env: str | None = Field(None, min_length=1)
    seeds: tuple[Seed, ...] = Field((0,), min_length=1)
    set: _NullableSettings = Field(default_factory=dict)
    grid: _NullableSettings = Field(default_factory=dict)
    cases: tuple[Settings, ...] = Field(({},), min_length=1)

    @field_validator("seeds", mode="before")
    @classmethod
    def _expand_seed_count(cls, value: Any) -> Any:
        if not isinstance(value, str | int):
            return value
        if not (str(value).isdecimal() and 1 <= int(value) <= MAX_TRIAL_COUNT):
            raise ValueError(f"write a count from 1 to {MAX_TRIAL_COUNT}, or a list such as [0, 1, 2]")
        return range(int(value))

    @field_validator("seeds")
    @classmethod
    def _require_distinct_seeds(cls, seeds: tuple[int, ...]) -> tuple[int, ...]:
        seed, occurrence_count = Counter(seeds).most_common(1)[0]
        if occurrence_count > 1:
            raise ValueError(f"the seed {seed} is listed twice")
        return seeds


class SweepCell(NamedTuple):
    name: str
    settings: Settings  # those from its entry in `cases` and from `grid`
    threshold: float | None
    trials: list[Trial]


class SweepPlan(NamedTuple):
    name: str
    cells: list[SweepCell]


def find_builtin_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted((get_resource_path("configs") / "sweeps").glob("*.yaml"))}


def load_plan(
    source: PathSource,
    config: ConfigSource | None = None,
    overrides: Overrides = (),
    seeds: int | Sequence[int] | None = None,
) -> SweepPlan:
    """Read a sweep and validate the configuration of every cell.

    Args:
        source: A sweep file, or the name of a built-in sweep.
        config: Replaces the file's `config`, unless None.
        overrides: Settings to change in every cell.
        seeds: Replaces the file's `seeds`, unless None.
    """
    path = find_builtin_sweeps().get(os.fspath(source), Path(source))
    sweep = _read_sweep_file(path, seeds)
    grid = _flatten_unique_settings(sweep.grid)
    for key, values in grid.items():
        if not isinstance(values, list) or not values:
            raise BadInput(f"{path}: grid: {key} needs a list of values, such as [1, 2]")
        if len({*map(repr, values)}) < len(values):
            raise BadInput(f"{path}: grid: a value of {key} is listed twice (write 0.5 with a decimal point)")
    if len(sweep.cases) * math.prod(map(len, grid.values())) * len(sweep.seeds) > MAX_TRIAL_COUNT:
        raise BadInput(f"{path} defines more than {MAX_TRIAL_COUNT} trials, the limit for one sweep")

    if config is None and sweep.config is not None:
        config = sweep.config if sweep.config in list_builtin_configs() else path.parent / sweep.config
    base_config = load_config(config or ("gym" if sweep.env else None))
    cells = []
    for case_entry, values in itertools.product(sweep.cases, itertools.product(*grid.values())):
        case_settings, grid_settings = (
            _flatten_unique_settings(case_entry),
            dict(zip(grid, values, strict=True)),
        )
        case_name = case_settings.pop("name", None)
        labels = [str(case_name or _format_label(case_settings)), _format_label(grid_settings)]
        cell_name = ", ".join(filter(None, labels)) or path.stem
        try:
            if duplicate_keys := case_settings.keys() & grid_settings.keys():
                raise BadInput(f"{min(duplicate_keys)} is both in the grid and in a case")
            cells.append(_build_cell(cell_name, sweep, base_config, case_settings | grid_settings, overrides))
        except BadInput as error:
            raise BadInput(f"{path}, cell '{cell_name:.200}': {error}") from error
    cell_name, occurrence_count = Counter(cell.name for cell in cells).most_common(1)[0]
    if occurrence_count > 1:
        raise BadInput(f"{path}: the cell '{cell_name:.200}' is listed twice")
    return SweepPlan(path.stem, cells)


def _read_sweep_file(path: Path, seeds: int | Sequence[int] | None) -> SweepFile:
    builtin_sweeps = find_builtin_sweeps()
    require_file(path, "sweep", builtin_sweeps)
    document = read_builtin_document(path) if path in builtin_sweeps.values() else read_document(path)
    if not isinstance(document, dict):
        raise BadInput(f"{path} must contain `key: value` lines: config, seeds, and a grid or cases")
    document = SWEEP_PLAN_FORMAT.migrate_document(document, str(path))
    if seeds is not None:
        document["seeds"] = seeds
    return validate_model(SweepFile, document, f"invalid sweep {path}")


def _build_cell(
    name: str, sweep: SweepFile, base_config: Config, settings: Settings, overrides: Overrides
) -> SweepCell:
    file_config = load_config(base_config, _flatten_unique_settings(sweep.set) | settings)
    config = load_config(file_config, overrides)
    if "train.seed" in settings or config.train.seed != base_config.train.seed:
        raise BadInput("specify seeds under `seeds` or with --seeds, not as train.seed")
    file_values = _flatten_unique_settings(file_config.model_dump(mode="json"))
    final_values = _flatten_unique_settings(config.model_dump(mode="json"))
    for key in settings:
        if file_values.get(key) != final_values.get(key):
            raise BadInput(f"--set would change {key}, which the sweep varies")
    reference_content = None
    if sweep.env is None:
        load_reference(config)
        if os.path.isfile(config.task.reference):  # noqa: PTH113 (Path.is_file raises on a long string)
            reference_content = Path(config.task.reference).read_bytes()
    trials = [create_trial(config, sweep.env, seed, reference_content) for seed in sweep.seeds]
    return SweepCell(name, {key: final_values.get(key) for key in settings}, config.train.threshold, trials)


def _flatten_unique_settings(settings: Settings) -> Settings:
    """Return nested `settings` with dotted keys, each of which must occur only once."""
    flat_settings: Settings = {}
    for key, value in flatten_settings(settings):
        if key in flat_settings:
            raise BadInput(f"the key '{key}' is repeated")
        flat_settings[key] = value
    return flat_settings


def _format_label(settings: Settings) -> str:
    return ", ".join(
        key.removeprefix("train.") + "=" + json.dumps(value, ensure_ascii=False).replace('"', "")
        for key, value in settings.items()
    )
