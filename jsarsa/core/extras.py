"""Optional dependencies."""

import importlib
from typing import Any


def import_extra(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'this needs {name}: run `pip install "jsarsa[{name}]"`'
        ) from error
