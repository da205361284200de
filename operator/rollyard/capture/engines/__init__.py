"""The engines that return their own token ids."""

from collections.abc import Mapping
from types import MappingProxyType

from rollyard.capture.engines.base import TokenEngine
from rollyard.capture.engines.llamacpp import LlamaCpp
from rollyard.capture.engines.sglang import SGLang
from rollyard.capture.engines.vllm import VLLM

ENGINES: Mapping[str, TokenEngine] = MappingProxyType(
    {"vllm": VLLM(), "sglang": SGLang(), "llamacpp": LlamaCpp()}
)
