"""SGLang, as read from the source of 1.0.1."""

from rollyard.capture.engines.base import EngineTokens, TokenEngine, aligned, scored, versions
from rollyard.dialects.values import Json, as_dict


class SGLang(TokenEngine):
    """SGLang's server."""

    title = "SGLang"
    remedy = (
        "it needs a version whose chat completions take return_token_ids and return_meta_info, and any "
        "router in front of it must pass those fields on and leave the ids in the reply"
    )

    def overrides(self, seed: object) -> Json:
        return {
            "return_token_ids": True,
            "return_meta_info": True,
            "logprobs": True,
            "top_logprobs": 0,
            "input_ids": None,  # would replace the messages that the journal shows
        }

    def take(self, reply: Json, choice: Json) -> EngineTokens:
        choice.pop("prompt_token_ids", None)
        output = choice.pop("response_token_ids", None)
        meta = as_dict(choice.pop("meta_info", None))
        triples = meta.get("output_token_logprobs")
        if isinstance(triples, list):
            logprobs = aligned(output, [(t[1], t[0]) for t in triples if isinstance(t, list) and len(t) > 1])
        else:
            logprobs = [entry.get("logprob") for entry in scored(choice)]
        meta = as_dict(reply.get("metadata")) | meta
        spans = meta.get("weight_versions") or [{"version": meta.get("weight_version")}]
        return EngineTokens(output, logprobs, versions(spans))
