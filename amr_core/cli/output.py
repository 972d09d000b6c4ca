"""What the commands print."""

import json
import sys
from pathlib import Path
from typing import Any

from amr_core.runtime.files import write_text


def print_text(text: str, out: Path | None = None) -> None:
    """As UTF-8 whatever the locale, to standard output or to the file `out`."""
    if out:
        write_text(out, text)
    else:
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        sys.stdout.flush()


def print_json(figures: dict[str, Any]) -> None:
    rounded = json.loads(json.dumps(figures), parse_float=lambda text: round(float(text), 2))
    print(json.dumps(rounded, indent=2))
