"""What the commands print and write."""

import json
from pathlib import Path
from typing import Any

from amr_core.core.errors import AmrError


def refuse_to_overwrite(output: Path | None, inputs: list[Path]) -> None:
    if output and output.exists() and any(map(output.samefile, inputs)):
        raise AmrError(f"{output} is an input of this command; write to another file.")


def print_json(figures: dict[str, Any]) -> None:
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 2))
    print(json.dumps(rounded, indent=2))
