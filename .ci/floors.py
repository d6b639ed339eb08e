"""Print the lowest version that pyproject.toml allows of each requirement, as pip constraints."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text("utf-8"))["project"]
for requirement in project["dependencies"] + project["optional-dependencies"]["test"]:
    if floor := re.match(r"([\w-]+)>=([\d.]+)", requirement):
        print(f"{floor[1]}=={floor[2]}")
