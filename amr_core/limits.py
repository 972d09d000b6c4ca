"""What is refused as too large. Each limit lies well above what people bring."""

import os

QUERY_CHARACTERS = 500
WORDINGS = 16
MEMBERS = 256


def longest_recording() -> float:
    """Seconds. A public Space takes less, so that one visitor cannot hold up the rest."""
    return 3600 * float(os.environ.get("AMR_MAX_HOURS", 3 if "SPACE_ID" in os.environ else 48))


def largest_upload() -> int:
    """Bytes."""
    return 2**20 * int(
        os.environ.get("AMR_MAX_UPLOAD_MB", 500 if "SPACE_ID" in os.environ else 20000)
    )
