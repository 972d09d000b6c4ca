"""The encoders' reference implementations, run in a separate environment.

Their packages need transformers 4, so no module here imports amr_core.
"""

import subprocess
import sys
import venv
from importlib.metadata import version
from pathlib import Path
from unittest.mock import MagicMock

from platformdirs import user_cache_path

ROOT = Path(__file__).parents[2]
ENVIRONMENT = user_cache_path("amr-references")
LIBRARIES = [
    f"torch=={version('torch').partition('+')[0]}",
    "transformers==4.56.1",
    "hyperpyyaml",
    "librosa",
    "lightning",
    "matplotlib",
    "pandas",
    "platformdirs",
    "sentencepiece",
    "torchlibrosa",
]
# Installed without their pins, which would bring an older torch than the one measured.
PACKAGES = ["openflam==1.0.2", "msclap==1.3.4", "speechbrain==1.1.2", "torchaudio==2.11.1"]


def reference_python() -> Path:
    """The environment's interpreter. The first call builds the environment."""
    python, stamp = ENVIRONMENT / "bin" / "python", ENVIRONMENT / "installed.txt"
    wanted = "\n".join(LIBRARIES + PACKAGES)
    if not stamp.is_file() or stamp.read_text() != wanted:
        venv.create(ENVIRONMENT, clear=True, with_pip=True)
        for arguments in (LIBRARIES, ["--no-deps", *PACKAGES]):
            install = [str(python), "-m", "pip", "install", "--quiet", "--no-compile", *arguments]
            subprocess.run(install, check=True, stdout=sys.stderr)
        stamp.write_text(wanted)
    return python


def run_reference(name: str, folder: Path) -> tuple[Path, Path]:
    """Have a reference write a random checkpoint, and its answers on it, into `folder`."""
    files = folder / f"{name}.pth", folder / f"{name}.safetensors"
    command = [reference_python(), "-m", f"benchmarks.references.{name}", *files]
    subprocess.run(list(map(str, command)), check=True, cwd=ROOT, stdout=sys.stderr)
    return files


def flam_checkpoint() -> Path:
    """A random one of the real size, which is kept with the environment."""
    reference_python()
    if not (ENVIRONMENT / "flam.safetensors").is_file():  # it is written last
        run_reference("flam", ENVIRONMENT)
    return ENVIRONMENT / "flam.pth"


def skip_torchaudio_library() -> None:
    """PyPI's torchaudio has a compiled part that needs CUDA. The references use only its Python."""
    sys.modules["torchaudio._extension"] = MagicMock(_IS_TORCHAUDIO_EXT_AVAILABLE=False)
