"""An agent loop for verl. It needs the extra `verl`."""

import time
from typing import Any

from omegaconf import OmegaConf
from verl.experimental.agent_loop.agent_loop import AgentLoopBase, AgentLoopMetrics, AgentLoopOutput

from rollyard.trainers.episodes import TokenRow
from rollyard.trainers.pool import SamplerPool
from rollyard.trainers.sampler import Policy, RolloutSampler
from rollyard.util.errors import RollyardError


class RollyardAgentLoop(AgentLoopBase):  # type: ignore[misc]
    """Runs the task in a row's `extra_info.task`. `sampler` has the fields of a `RolloutSampler`.

    An agent with no `model.baseURL` calls the server that verl's load balancer picks for its prompt.
    """

    _pool = SamplerPool()  # of the class, since verl makes a new loop for each rollout

    def __init__(self, *args: Any, sampler: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not self.config.trainer.use_v1:
            raise RollyardError(
                "set trainer.use_v1 to true: verl's older trainer takes exactly one sample from a rollout, "
                "and cannot leave an unscored one out"
            )
        fields: Any = OmegaConf.to_container(OmegaConf.create(sampler), resolve=True)
        self._sampler = RolloutSampler(**fields)

    async def run(self, sampling_params: dict[str, Any], **kwargs: Any) -> list[AgentLoopOutput]:
        """An output for each row, all with the rollout's score. An unscored rollout has none."""
        if (task := (kwargs.get("extra_info") or {}).get("task")) is None:
            raise RollyardError("each row of the dataset must name its task in extra_info.task")
        prompt, step, began = str(kwargs["uid"]), int(kwargs["global_steps"]), time.monotonic()
        address, _ = await self.server_manager._acquire_server(prompt)
        try:
            policy = Policy(sampling_params, f"http://{address}/v1", step)
            episode = await self._pool.sample(self._sampler, task, policy)
        finally:
            self.server_manager._release_server(address, request_id=prompt)
        if episode.score is None:
            return []
        weights = step - 1  # the version that verl serves during a step
        return [
            AgentLoopOutput(
                prompt_ids=row.prompt_ids,
                response_ids=row.response_ids,
                response_mask=row.mask,
                response_logprobs=row.logprobs,
                reward_score=episode.score,
                num_turns=2 * row.calls,
                metrics=AgentLoopMetrics(generate_sequences=time.monotonic() - began),
                extra_fields={
                    "reward_extra_info": {},
                    "min_global_steps": weights,
                    "max_global_steps": weights,
                },
            )
            for row in episode.rows or [TokenRow.masked(self.tokenizer.eos_token_id)]
        ]
