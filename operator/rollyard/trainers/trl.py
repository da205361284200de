"""GRPO with TRL. It needs the extra `trl`."""

import math
from collections.abc import Callable
from typing import Any

import torch
from trl import GRPOTrainer
from trl.models.utils import disable_gradient_checkpointing
from trl.trainer.utils import pad, use_adapter

from rollyard.trainers.episodes import Episode, TokenRow
from rollyard.trainers.sampler import Policy, RolloutSampler
from rollyard.util.errors import RollyardError
from rollyard.util.loop_thread import LoopThread


class RollyardGRPOTrainer(GRPOTrainer):  # type: ignore[misc]
    """TRL's GRPOTrainer, with rollouts for completions and their scores for rewards.

    The dataset's `prompt` column holds task names. `load_weights(model, step)` must put the model into the
    agent's engine, and is called in every process. Leave it out with `use_vllm`, where TRL does that.

    TRL has one row for each completion. So it is given each rollout's last, from which it computes the
    advantages, and the rollout's other rows are added afterwards.
    """

    def __init__(
        self,
        model: Any,
        *,
        sampler: RolloutSampler,
        load_weights: Callable[[Any, int], None] | None = None,
        **kwargs: Any,
    ) -> None:
        args = kwargs.get("args")
        if load_weights is None and not (args and args.use_vllm and args.vllm_mode == "server"):
            raise RollyardError(
                "the engine would never get the new weights: pass load_weights, or set use_vllm with "
                "vllm_mode 'server'"
            )
        super().__init__(model, reward_funcs=score, rollout_func=_roll_out, **kwargs)
        self._sampler, self._load_weights = sampler, load_weights
        self._engine_step: int | None = None
        self._episodes: list[Episode] = []

    def roll_out(self, names: list[str]) -> dict[str, list[Any]]:
        """Runs one rollout of each task with the current weights. Returns what TRL's `rollout_func` must."""
        step = self.state.global_step
        if self._load_weights and step != self._engine_step:
            self.accelerator.wait_for_everyone()
            self._load_weights(self.accelerator.unwrap_model(self.model), step)
            self.accelerator.wait_for_everyone()
            self._engine_step = step
        policy = Policy(vars(self.args), step=step)
        self._episodes = LoopThread().wait(lambda: self._sampler.sample(names, policy))
        rows = [episode.rows[-1] if episode.rows else self._masked_row() for episode in self._episodes]
        return {
            "prompt_ids": [row.prompt_ids for row in rows],
            "completion_ids": [row.response_ids for row in rows],
            "logprobs": [row.logprobs for row in rows],
            "env_mask": [row.mask for row in rows],
            "rollyard_score": [episode.score for episode in self._episodes],
        }

    def _generate_and_score_completions(self, inputs: list[dict[str, Any]]) -> dict[str, Any]:
        batch: dict[str, Any] = super()._generate_and_score_completions(inputs)
        rows = [
            (i, row) for i, each in enumerate(self._episodes) for row in each.rows or [self._masked_row()]
        ]
        # Every process must take as many passes, and TRL drops rows that do not divide into its steps.
        most = int(self.accelerator.gather(torch.tensor([len(rows)], device=self.accelerator.device)).max())
        if most == len(self._episodes):
            return batch
        steps = self.args.steps_per_generation if self.model.training else 1
        rows += [(0, self._masked_row())] * (math.ceil(most / steps) * steps - len(rows))
        return self._with_rows(batch, [owner for owner, _ in rows], [row for _, row in rows])

    def _with_rows(self, batch: dict[str, Any], owners: list[int], rows: list[TokenRow]) -> dict[str, Any]:
        """The batch made again from all the rows, each with its owner's advantage."""

        def padded(lists: list[list[Any]], value: float = 0, side: str = "right") -> Any:
            tensors = [torch.tensor(each) for each in lists]
            return pad(tensors, value, side, self.pad_to_multiple_of).to(self.accelerator.device)

        pad_id = self._tokenizer.pad_token_id
        # mask_truncated_completions has emptied the masks of the rollouts that it leaves out.
        counts = batch["completion_mask"].any(dim=1, keepdim=True)[owners]
        whole = {
            "prompt_ids": padded([row.prompt_ids for row in rows], pad_id, "left"),
            "prompt_mask": padded([[1] * len(row.prompt_ids) for row in rows], 0, "left"),
            "completion_ids": padded([row.response_ids for row in rows], pad_id),
            "completion_mask": padded([[1] * len(row.mask) for row in rows]) * counts,
            "tool_mask": padded([row.mask for row in rows]) * counts,
            "sampling_per_token_logps": padded([row.logprobs for row in rows]),
            "advantages": batch["advantages"][owners],
        }
        whole["num_items_in_batch"] = self.accelerator.gather(whole["tool_mask"].sum()).sum()
        checkpointing = self.args.gradient_checkpointing_kwargs
        with torch.no_grad(), disable_gradient_checkpointing(self.model, checkpointing):
            if "old_per_token_logps" in batch:
                whole["old_per_token_logps"] = self._logprobs(self.model, whole)
            if "ref_per_token_logps" in batch:
                whole["ref_per_token_logps"] = self._reference_logprobs(whole)
        return whole

    def _reference_logprobs(self, batch: dict[str, Any]) -> Any:
        if self.ref_model is not None:
            return self._logprobs(self.ref_model, batch)
        model = self.accelerator.unwrap_model(self.model)
        with use_adapter(model, adapter_name="ref" if "ref" in model.peft_config else None):
            return self._logprobs(self.model, batch)

    def _logprobs(self, model: Any, batch: dict[str, Any]) -> Any:
        ids, mask = (torch.cat([batch[f"prompt_{k}"], batch[f"completion_{k}"]], 1) for k in ("ids", "mask"))
        kept, size = batch["completion_ids"].size(1), self.args.per_device_train_batch_size
        return self._get_per_token_logps_and_entropies(model, ids, mask, kept, batch_size=size)[0]

    def _masked_row(self) -> TokenRow:
        return TokenRow.masked(self._tokenizer.pad_token_id)


def score(rollyard_score: list[float | None], **_: Any) -> list[float | None]:
    """The reward function. TRL keeps a None out of its group's mean, and gives it no advantage."""
    return rollyard_score


def _roll_out(prompts: list[str], trainer: RollyardGRPOTrainer) -> dict[str, list[Any]]:
    return trainer.roll_out(prompts)
