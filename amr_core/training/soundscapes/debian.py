"""Music, speech and effects from the Debian packages that `debian.toml` lists."""

import shutil
import subprocess
import tomllib
from pathlib import Path
from tempfile import TemporaryDirectory

from amr_core.core.errors import AmrError
from amr_core.training.soundscapes.clip_list import ManifestRow


def debian_rows(folder: Path) -> list[ManifestRow]:
    """A row for each listed file. Packages that `folder` lacks are downloaded, not installed."""
    rows = {}
    listing = Path(__file__).with_suffix(".toml").read_text(encoding="utf-8")
    for package in tomllib.loads(listing)["package"]:
        if not (unpacked := folder / package["name"]).exists():
            _unpack(f"{package['name']}={package['version']}", unpacked)
        for pattern, label in package["files"].items():
            for path in sorted((unpacked / package["root"]).glob(pattern)):
                # A folder of speech holds few speakers, who must stay in one part.
                group = (path.parent if "spe" in label else path).relative_to(folder).as_posix()
                rows[path] = ManifestRow(path=str(path), labels=[label], group=group)
    return list(rows.values())


def _unpack(package: str, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=destination.parent) as scratch:
        try:
            subprocess.run(["apt-get", "download", "-qq", package], cwd=scratch, check=True)
            (archive,) = Path(scratch).glob("*.deb")
            subprocess.run(["dpkg-deb", "-x", archive, "files"], cwd=scratch, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise AmrError(
                f"{package} could not be downloaded; train on Debian 12, or set debian = false."
            ) from error
        shutil.move(Path(scratch, "files"), destination)
