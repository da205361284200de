"""Real TRL takes an optimizer step on scripted episodes, and it is the policy gradient worked out by hand."""

import os

import pytest
import torch
from datasets import Dataset
from transformers import AutoModelForCausalLM
from trl import GRPOConfig

from rollyard import RollyardError
from rollyard.trainers.sampler import RolloutSampler
from rollyard.trainers.trl import RollyardGRPOTrainer
from tests.real.trainers.scripted import MODEL, TRAINED, script

TEMPERATURE = 0.7
SHARE = 4 // int(os.environ.get("WORLD_SIZE", 1))  # of the group, for each process


def trainer_for(folder, load_weights, task="mixed", **settings):
    plain = {"optim": "sgd", "learning_rate": 1.0, "max_grad_norm": 0, "lr_scheduler_type": "constant"}
    sizes = {"max_steps": 1, "num_generations": 4, "per_device_train_batch_size": SHARE}
    config = GRPOConfig(
        str(folder), use_cpu=True, bf16=False, temperature=TEMPERATURE, **plain | sizes | settings
    )
    dataset = Dataset.from_dict({"prompt": [task]})
    return RollyardGRPOTrainer(
        MODEL,
        args=config,
        train_dataset=dataset,
        sampler=RolloutSampler("tasks", "agent"),
        load_weights=load_weights,
    )


def stepped_by_hand():
    model, loss = AutoModelForCausalLM.from_pretrained(MODEL), 0
    for row, advantage in TRAINED:
        ids = torch.tensor(row.prompt_ids + row.response_ids)
        logprobs = (model(ids[None]).logits[0, :-1] / TEMPERATURE).log_softmax(-1).gather(1, ids[1:, None])
        loss -= advantage * (logprobs[-len(row.mask) :, 0] * torch.tensor(row.mask)).sum()
    (loss / sum(sum(row.mask) for row, _ in TRAINED)).backward()
    return {name: -weight.grad for name, weight in model.named_parameters()}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"per_device_train_batch_size": 1, "gradient_accumulation_steps": SHARE},
        {"beta": 0.1, "num_iterations": 2, "use_bias_correction_kl": False},
    ],
)
def test_every_row_of_a_scored_rollout_is_trained_on_with_its_advantage(monkeypatch, tmp_path, settings):
    asked = script(monkeypatch)
    trainer = trainer_for(tmp_path, lambda model, step: None, **settings)
    before = {name: weight.detach().clone() for name, weight in trainer.model.named_parameters()}
    trainer.train()

    expected = stepped_by_hand()
    for name, weight in trainer.model.named_parameters():
        assert (weight - before[name] - expected[name]).norm() < 0.002 * expected[name].norm(), name
    ((names, policy),) = asked
    assert (names, policy.sampling["temperature"]) == (["mixed"] * SHARE, TEMPERATURE)


def test_weights_are_loaded_before_each_step_and_unscored_rollouts_change_none(monkeypatch, tmp_path):
    asked, loaded = script(monkeypatch), []
    trainer = trainer_for(
        tmp_path, lambda model, step: loaded.append((step, len(asked))), "lost", max_steps=2
    )
    before = [weight.detach().clone() for weight in trainer.model.parameters()]
    trainer.train()
    assert loaded == [(0, 0), (1, 1)]
    assert all(map(torch.equal, before, trainer.model.parameters()))


def test_an_engine_that_would_keep_its_first_weights_is_refused(tmp_path):
    with pytest.raises(RollyardError, match="pass load_weights"):
        trainer_for(tmp_path, None)
