"""vLLM, as read from the source of 0.35.0."""

from rollyard.capture.engines.base import EngineTokens, TokenEngine, scored, versions
from rollyard.dialects.values import Json

_UNSCORED = -9999.0  # what it reports in place of a logprob that it does not have


class VLLM(TokenEngine):
    """vLLM's server."""

    title = "vLLM"
    remedy = (
        "it needs version 0.10.2 or later, and any gateway in front of it must pass return_token_ids on "
        "and leave prompt_token_ids and token_ids in the reply"
    )

    def overrides(self, seed: object) -> Json:
        return {
            "return_token_ids": True,
            "return_weight_versions": True,
            "logprobs": True,
            "top_logprobs": 0,
            "include_reasoning": True,  # false withholds the ids
            "use_beam_search": None,
            "echo": None,
            "prompt_logprobs": None,
        }

    def take(self, reply: Json, choice: Json) -> EngineTokens:
        reply.pop("prompt_token_ids", None)
        logprobs = [entry.get("logprob") for entry in scored(choice)]
        return EngineTokens(
            choice.pop("token_ids", None),
            [None if logprob == _UNSCORED else logprob for logprob in logprobs],
            versions(choice.pop("weight_versions", None)),
        )
