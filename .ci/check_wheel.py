"""Search a shipped example with an installed wheel, and find its known moment."""

import json
import subprocess
import sys
from pathlib import Path

from amr_core.runtime.files import ASSETS, WEIGHTS

assert WEIGHTS.is_relative_to(Path.cwd()), f"{WEIGHTS} is not the wheel's"
example = json.loads((ASSETS / "examples.json").read_bytes())[0]
asked = example["queries"][0]
command = ["search", asked["query"], ASSETS / example["file"], "--format", "json"]
printed = subprocess.check_output([sys.executable, "site/bin/amr", *command])
found = json.loads(printed)["moments"][0]
middle = (found["start"] + found["end"]) / 2
assert any(start < middle < end for start, end in asked["windows"]), found
print(f"The wheel finds '{asked['query']}' at {found['start']} s.")
