"""Fail unless the given wheel holds exactly the tracked code, weights and examples."""

import subprocess
import sys
from zipfile import ZipFile

listing = ["git", "ls-files", "amr_core", "weights", "assets", ":!*.png"]
tracked = subprocess.check_output(listing, text=True).splitlines()
expected = {"amr_core/" + path.removeprefix("amr_core/") for path in tracked}
with ZipFile(sys.argv[1]) as wheel:
    shipped = {name for name in wheel.namelist() if name.startswith("amr_core/")}
if shipped != expected:
    sys.exit(f"The wheel lacks {sorted(expected - shipped)} and adds {sorted(shipped - expected)}.")
