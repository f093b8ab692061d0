"""The backends, and their wordings taken together."""

import re
from collections.abc import Callable

from proxy.backends.backend import Backend
from proxy.backends.llama_cpp_python import LlamaCppPython
from proxy.backends.llama_server import LlamaServer
from proxy.backends.llama_swap import LlamaSwap
from proxy.backends.lm_studio import LmStudio
from proxy.backends.mlx_lm import MlxLm
from proxy.backends.ollama.backend import Ollama
from proxy.backends.sglang import Sglang
from proxy.backends.transformers_serve import TransformersServe
from proxy.backends.vllm import Vllm
from proxy.backends.wordings import Wordings

UNKNOWN = Backend()
# In the order in which they are asked. One that stands in front of others must come before them.
IDENTIFIABLE = (
    LlamaSwap(),
    LlamaServer(),
    Ollama(),
    Sglang(),
    Vllm(),
    LlamaCppPython(),
    TransformersServe(),
    LmStudio(),
    MlxLm(),
)
BACKENDS = {backend.name: backend for backend in (UNKNOWN, *IDENTIFIABLE)}


def any_wording(rows_of: Callable[[Wordings], tuple[str, ...]]) -> re.Pattern[str]:
    rows = dict.fromkeys(row for backend in BACKENDS.values() for row in rows_of(backend.wordings))
    return re.compile("|".join(f"(?:{row})" for row in rows), re.I | re.S)
