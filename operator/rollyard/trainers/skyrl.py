"""A generator for SkyRL. It needs the extra `skyrl`."""

from typing import Any

from skyrl.train.generators.base import GeneratorInput, GeneratorInterface, GeneratorOutput

from rollyard.trainers.episodes import TokenRow
from rollyard.trainers.sampler import Policy, RolloutSampler
from rollyard.util.errors import RollyardError


class RollyardGenerator(GeneratorInterface):  # type: ignore[misc]
    """Runs the task in a row's `task` column. After `sampler` come the arguments of `get_generator`.

    An agent with no `model.baseURL` calls SkyRL's own endpoint.
    """

    def __init__(
        self, sampler: RolloutSampler, cfg: Any, tokenizer: Any, inference_engine_client: Any
    ) -> None:
        if not cfg.generator.step_wise_trajectories:
            raise RollyardError(
                "set generator.step_wise_trajectories to true: otherwise SkyRL takes exactly one sample from "
                "a rollout, and cannot leave an unscored one out"
            )
        self._sampler, self._engines = sampler, inference_engine_client
        self._default_sampling = vars(cfg.generator.sampling_params)
        self._masked = TokenRow.masked(tokenizer.eos_token_id)

    async def generate(self, input_batch: GeneratorInput) -> GeneratorOutput:
        """A step for each row of each scored rollout, whose last step has the reward."""
        names = [extras.get("task") for extras in input_batch["env_extras"] or [{}]]
        if None in names:
            raise RollyardError("each row of the dataset must name its task in a column `task`")
        metadata, ids = input_batch.get("batch_metadata"), input_batch["trajectory_ids"]
        policy = Policy(
            input_batch.get("sampling_params") or self._default_sampling,
            f"{self._engines.get_endpoint_url()}/v1",
            metadata.global_step if metadata else None,
        )
        episodes = await self._sampler.sample(names, policy)
        scored = {
            each.instance_id for each, episode in zip(ids, episodes, strict=True) if episode.score is not None
        }
        # Training wants a row for every prompt. In an evaluation that row would count as a 0.
        present = set(scored) if not (metadata and metadata.training_phase == "eval" and scored) else None
        steps = []
        for trajectory, episode in zip(ids, episodes, strict=True):
            if episode.score is None:
                if present is None or trajectory.instance_id in present:
                    continue
                present.add(trajectory.instance_id)
            *earlier, last = episode.rows or [self._masked]
            steps += [(trajectory, row, 0.0, False) for row in earlier]
            steps.append((trajectory, last, episode.score or 0.0, True))
        trajectories, rows, rewards, ends = map(list, zip(*steps, strict=True))
        unscored = sum(episode.score is None for episode in episodes)
        return GeneratorOutput(
            prompt_token_ids=[row.prompt_ids for row in rows],
            response_ids=[row.response_ids for row in rows],
            # By token: SkyRL's filter for groups of equal reward would take each step for a rollout.
            rewards=[
                [0.0] * (len(row.mask) - 1) + [reward] for row, reward in zip(rows, rewards, strict=True)
            ],
            loss_masks=[row.mask for row in rows],
            stop_reasons=[row.stop_reason for row in rows],
            rollout_logprobs=[row.logprobs for row in rows],
            trajectory_ids=trajectories,
            is_last_step=ends,
            rollout_metrics={"rollyard/unscored": unscored / len(episodes)},
        )
