"""The public interface is typed and documented."""

import inspect
import re
from annotationlib import Format
from typing import get_type_hints, is_typeddict

import pytest

from hil import api
from hil.config import load_config

API_FUNCTIONS = [getattr(api, name) for name in api.__all__]


@pytest.mark.parametrize("function", [*API_FUNCTIONS, load_config], ids=lambda function: function.__name__)
def test_docstring_documents_every_parameter(function):
    args_section = inspect.getdoc(function).partition("Args:\n")[2].partition("\n\n")[0]
    documented_names = re.findall(r"^    \*{0,2}(\w+):", args_section, re.MULTILINE)
    assert documented_names == list(inspect.signature(function, annotation_format=Format.STRING).parameters)


@pytest.mark.parametrize("name", sorted({*api.__all__} - {"load_run", "mock"}))
def test_result_is_a_typed_dict(name):
    assert is_typeddict(get_type_hints(getattr(api, name))["return"])
