import subprocess
import sys
from pathlib import Path

import pytest

from hil.config import load_config
from hil.config.loading import is_stated, list_builtin_configs
from hil.errors import BadInput


@pytest.fixture
def load_yaml(tmp_path):
    def load_config_from_text(text, *overrides, encoding="utf-8"):
        path = tmp_path / "rig.yaml"
        path.write_bytes(text.encode(encoding))
        return load_config(path, overrides)

    return load_config_from_text


def test_file_inherits_omitted_keys_from_default(load_yaml):
    config, default_config = load_yaml("plant:\n  mass: 2\n"), load_config()
    assert config.plant.mass == 2
    assert config.model_copy(update={"plant": default_config.plant}) == default_config


def test_precedence_is_override_then_file_then_parent(load_yaml):
    config = load_yaml("extends: paper\nplant: {mass: 2, damping: 0.3}\n", "plant.mass=1.1")
    assert (config.plant.mass, config.plant.damping, config.loop.actuation_delay) == (1.1, 0.3, 0)


@pytest.mark.parametrize(
    "text",
    [
        "plant:\n  coulomb: 1e-3\n",
        "\ufeffplant:\r\n  coulomb: 0.001\r\n",
        "# My rig\n\nPlant:\n\n  COULOMB: 0.001\n\nsensor:\n",
        "plant.coulomb: 0.001\nmock.motor: Normal\n",
        "plant:\n\tcoulomb:\t0.001\t# N\n",
        '{\n\t"plant": {\n\t\t"coulomb": 0.001\n\t}\n}',
        "plant:\n\u00a0\u00a0coulomb:\u00a00.001\u200b\n",
        "\u201cplant.coulomb\u201d: \u20180.001\u2019\nranges.load: [\u22121, 1]\n",
        "plant.coulomb: 0.001\ntrain:\n  td3:\nmock.faults:\n",
        "plant.coulomb: 0.001\nrig.baud: 1.152e5\nsafety.filter: Yes\nloop.rate: 010",
    ],
)
def test_formatting_variants_load_same_config(load_yaml, text):
    assert load_yaml(text) == load_config(None, {"plant.coulomb": 0.001})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_encodings_load_same_config(load_yaml, encoding):
    config = load_yaml("# 20 °C\r\nplant.mass: 2\r\ntask.reference: Größe.csv\r\n", encoding=encoding)
    assert (config.plant.mass, config.task.reference) == (2, "Größe.csv")


def test_empty_utf16_file_is_rejected(load_yaml):
    with pytest.raises(BadInput, match="is empty"):
        load_yaml("\r\n", encoding="utf-16")


def test_builtin_config_does_not_import_text_decoder():
    script = "import sys, hil.config; hil.config.load_config('paper'); assert 'hil.text' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_unambiguous_lists_need_no_spaces(load_yaml):
    config = load_yaml("train.hidden: [400,300]\nranges.lag: [0,0.01]")
    assert (config.train.hidden, config.ranges.lag) == ((400, 300), (0, 0.01))


@pytest.mark.parametrize(
    ("text", "error_pattern"),
    [
        ("plant:\n  mas: 2\n", r"unknown key 'plant.mas' \(did you mean 'plant.mass'"),
        ("plant:\n  mass: 2\n  mass: 3\n", "line 3: the key 'mass' is repeated"),
        ("plant:\n  mass: 2\nplant.mass: 3\n", "repeated"),
        ("plant:\n  mass: -1\n", "plant.mass"),
        ("plant:\n  mass: nan\n", "plant.mass"),
        ("limits:\n  position_min: 4\n", "position_min must lie below"),
        ("loop:\n  actuation_delay: 0.1\n", "under one period"),
        ("loop:\n  rate: 30\n", "whole milliseconds"),
        ("rig:\n  newtons_at_full_duty: 5\n", "below limits.force"),
        ("ranges:\n  load: [0,9; 1,1]\n", "decimal points"),
        ("ranges:\n  load: [1, -1]\n", "lower bound first"),
        ("plant: !!python/object/apply:os.getcwd []\n", "tags are not supported"),
        ("a: &a [1]\nb: *a\n", "aliases"),
        ("a: " + "[" * 5000, "nested more than"),
        ("#" * 300_000, "larger than"),
        ("extends: rig.yaml\n", "circular"),
        ("- 1\n", "key: value"),
        ("rig:\n  home_position:  # to be measured\n", "rig.home_position has no value"),
        ("extends:\nplant.mass: 2\n", "extends has no value"),
        ("plantt: {}", "unknown key 'plantt'"),
        ("plant.mass: 1,4", "decimal point, not a comma"),
        ("plant: {mass: 1,4}", "line 1: 1,4 is ambiguous"),
        ("ranges.coulomb: [0,05]", "0,05 is ambiguous"),
        ("rig.counts_per_metre: 10.000", "thousands separator: write 10000"),
        ("rig.counts_per_metre: 10,000", "no thousands separator"),
        ("train.episodes: 1.000", "thousands separator: write 1000"),
        ("train.episodes: 1.25e1", "fractional part"),
        ("plant.mass: 200 g", r"without the unit \(kg"),
        ("task.duration: 1:30", "in seconds"),
        ("rig.home_position: none", "or null"),
        ("train.hidden: 64, 64", "expected a list"),
        ("plant:\n  mass:2", "space after each colon"),
        ("train:\n  ppo:\n\tbatch: 64", "line 3: the indentation mixes tabs and spaces"),
        ("```yaml\nplant.mass: 2\n```", r"line 1 \('```yaml'\)"),
        ('task.reference: "C:\\Users\\r.csv"', "single quotes"),
        ("{\\rtf1\\ansi plant.mass: 2}", "save it as plain text"),
        ("PK\x03\x04", "not plain text"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_file_is_rejected_with_cause(load_yaml, text, error_pattern):
    with pytest.raises(BadInput, match=error_pattern):
        load_yaml(text)


@pytest.mark.parametrize("overrides", [["plant.mass"], ["plant.mass=1", "plant.mass=2"], ["plant=3"]])
def test_invalid_override_is_rejected(overrides):
    with pytest.raises(BadInput, match="plant"):
        load_config(None, overrides)


def test_missing_file_error_lists_builtin_names():
    with pytest.raises(BadInput, match="paper-fast"):
        load_config("nowhere.yaml")


def test_missing_file_error_suggests_hidden_suffix(tmp_path):
    (tmp_path / "rig.yaml.txt").write_text("plant.mass: 2")
    with pytest.raises(BadInput, match=r"did you mean .*rig\.yaml\.txt"):
        load_config(tmp_path / "rig.yaml")
    assert load_config(tmp_path / "rig.yaml.txt").plant.mass == 2


@pytest.mark.parametrize("config_name", list_builtin_configs())
def test_config_command_output_round_trips(hil, config_name):
    printed_yaml = hil("config", "--config", config_name).stdout
    Path("all.yaml").write_text(printed_yaml)
    assert load_config("all.yaml") == load_config(config_name)
    assert "# N s/m" in printed_yaml


def test_implicit_default_has_the_values_of_the_named_one():
    assert load_config() == load_config("default")


@pytest.mark.parametrize(
    ("text", "key", "is_expected"),
    [
        ("plant.damping: 1", "rig.home_position", False),
        ("rig.home_position: 0.02", "rig.home_position", True),
        ("rig.home_position: null", "rig.home_position", True),
        ("extends: default", "rig.home_position", False),
        ("plant.damping: 1", "plant.mass", False),
        ("limits.position_max: 3", "limits.force", False),
        ("limits.force: 10", "limits.force", True),
        ("extends: null", "limits.force", False),
        ("extends: default", "limits.force", True),
        ("extends: paper-fast", "limits.force", True),
    ],
)
def test_stated_keys_are_preserved_through_overrides(load_yaml, text, key, is_expected):
    config = load_yaml(text)
    assert is_stated(config, key) == is_expected
    assert is_stated(load_config(config, {"rig.baud": 9600, "task.start": 1}), key) == is_expected
