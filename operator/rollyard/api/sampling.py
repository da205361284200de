"""The request parameters that `model.sampling` may hold, and the values that each takes.

They are those of vLLM, SGLang, llama.cpp, OpenAI and Anthropic together. Most servers ignore a name that they
do not know, so a slip would otherwise give scores for settings that nobody chose.
"""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple


class Parameter(NamedTuple):
    """The values that a parameter takes. A null is always allowed, and removes the agent's own value."""

    takes: str
    types: tuple[type, ...]
    least: float = -math.inf
    most: float = math.inf

    def has_type(self, value: object) -> bool:
        if isinstance(value, float):
            return math.isfinite(value) and (float in self.types or (int in self.types and value % 1 == 0))
        return value is None or type(value) in self.types

    def in_range(self, value: object) -> bool:
        return not isinstance(value, int | float) or self.least <= value <= self.most


def _number(least: float = -math.inf, most: float = math.inf, *, whole: bool = False) -> Parameter:
    bounds = f" from {least} to {most}" if most < math.inf else f" from {least} up"
    takes = ("a whole number" if whole else "a number") + (bounds if least > -math.inf else "")
    return Parameter(takes, (int,) if whole else (int, float), least, most)


def _each(parameter: Parameter, names: str) -> dict[str, Parameter]:
    return dict.fromkeys(names.split(), parameter)


OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")

# The numbers that most specs set. The API server checks these too.
COMMON_PARAMETERS: Mapping[str, Parameter] = MappingProxyType(
    {"temperature": _number(0, 10)}
    | _each(_number(0, 1), "top_p min_p")
    | _each(_number(-2, 2), "frequency_penalty presence_penalty")
    | _each(_number(0), "repetition_penalty repeat_penalty")
    | dict.fromkeys(("top_k", *OUTPUT_LIMITS), _number(-1, whole=True))
    | {"seed": _number(whole=True)}
)

PARAMETERS: Mapping[str, Parameter] = MappingProxyType(
    dict(COMMON_PARAMETERS)
    | _each(_number(0, 1), "typical_p xtc_probability xtc_threshold adaptive_decay")
    | _each(
        _number(),
        """length_penalty top_n_sigma dynatemp_range dynatemp_exponent dry_multiplier dry_base mirostat_tau
        mirostat_eta adaptive_target tfs_z""",
    )
    | {"mirostat": _number(0, 2, whole=True)}
    | _each(_number(1, whole=True), "n n_cmpl best_of beam_width")
    | _each(
        _number(-1, whole=True),
        """min_tokens top_logprobs prompt_logprobs truncate_prompt_tokens thinking_token_budget max_tool_calls
        n_predict n_keep n_discard n_indent n_probs n_cache_reuse min_keep repeat_last_n dry_allowed_length
        dry_penalty_last_n t_max_predict_ms id_slot thinking_budget_tokens reasoning_budget_tokens
        routed_experts_prompt_start routed_experts_start_len max_dynamic_patch min_dynamic_patch
        sse_ping_interval server_timeout_minutes""",
    )
    | {"priority": _number(whole=True), "logprobs": Parameter("true or false", (bool, int))}
    | _each(
        Parameter("true or false", (bool,)),
        """ignore_eos skip_special_tokens spaces_between_special_tokens include_stop_str_in_output
        parallel_tool_calls use_beam_search include_reasoning separate_reasoning stream_reasoning stream store
        echo add_generation_prompt add_special_tokens continue_final_message cache_prompt post_sampling_probs
        backend_sampling timings_per_token grammar_lazy parse_tool_calls verbose watermarking return_token_ids
        return_prompt_token_ids return_tokens return_tokens_as_token_ids return_prompt_text return_meta_info
        return_progress return_routed_experts return_cached_tokens_details return_spec_tokens_details
        return_sampling_mask return_weight_versions use_audio_in_video no_stop_trim""",
    )
    | _each(
        Parameter("text", (str,)),
        """verbosity service_tier speed inference_geo user safety_identifier prompt_cache_key truncation
        prompt_cache_retention truncation_side chat_template grammar regex ebnf guided_regex guided_grammar
        reasoning_format reasoning_budget_message sampling_logprobs_mode session_id instructions""",
    )
    | {"reasoning_effort": Parameter("a level, such as low or high", (str, int, float))}
    | _each(
        Parameter("text or a list", (str, list)),
        "stop stop_regex samplers cache_salt extra_key custom_logit_processor lora_path system",
    )
    | _each(
        Parameter("a list", (list,)),
        """stop_sequences stop_token_ids allowed_token_ids logprob_token_ids bad_words dry_sequence_breakers
        guided_choice logits_processors lora include modalities documents tools grammar_triggers
        preserved_tokens response_fields mcp_servers""",
    )
    | _each(
        Parameter("a map", (dict,)),
        """thinking reasoning output_config output_format text response_format structured_outputs metadata
        chat_template_kwargs stream_options repetition_detection vllm_xargs custom_params session_params audio
        mm_processor_kwargs media_io_kwargs images_config video_config cache_control prompt_cache_options
        prediction moderation web_search_options watermark compaction""",
    )
    | _each(Parameter("a map or a list", (dict, list)), "logit_bias context_management")
    | _each(Parameter("text or a map", (str, dict)), "tool_choice json_schema guided_json container")
    | {"return_hidden_states": Parameter("true, false or last", (bool, str))}
)


def sampling_schema() -> dict[str, Any]:
    """The CRD's checks of the common parameters.

    They declare no `type`, since an object that was stored with another type could then not be put right by
    a server-side apply. A pattern applies only to text and matches none, so it serves as the message.
    """
    return {"properties": {name: _field_schema(each) for name, each in COMMON_PARAMETERS.items()}}


def _field_schema(parameter: Parameter) -> dict[str, Any]:
    bounds = {"minimum": parameter.least, "maximum": parameter.most}
    return {key: bound for key, bound in bounds.items() if math.isfinite(bound)} | {
        "x-kubernetes-preserve-unknown-fields": True,
        "nullable": True,
        "pattern": f"^{parameter.takes}, with no quotes or comma$",
        "description": f"{parameter.takes.capitalize()}.",
    }
