"""The page as a Gradio app, for Hugging Face Spaces. `amr serve` starts the same, with options."""

from amr_core import Retriever
from amr_core.runtime.settings import settings
from amr_core.ui.blocks import build_page
from amr_core.ui.server import launch
from amr_core.ui.zerogpu import ZERO_GPU, encode_on_gpu

retriever = Retriever(device="cpu" if ZERO_GPU else None)
if ZERO_GPU:
    encode_on_gpu(retriever)
is_private = __name__ == "__main__" and not settings().space_id
demo = build_page([retriever], keep_features=is_private)

if __name__ == "__main__":
    launch(demo, host="127.0.0.1" if is_private else "0.0.0.0")
