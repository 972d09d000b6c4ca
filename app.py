"""The page's entry point on Hugging Face Spaces. `amr serve` starts the same page, with options."""

import os

from amr_core import Retriever
from amr_core.ui.server import launch
from amr_core.ui.service import ZERO_GPU

if __name__ == "__main__":
    retriever = Retriever(device="cpu" if ZERO_GPU else None)  # ZeroGPU is borrowed only to encode
    launch([retriever], host="0.0.0.0" if "SPACE_ID" in os.environ else "127.0.0.1")
