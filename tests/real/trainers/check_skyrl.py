"""SkyRL's own configuration, validation, batching and advantages, on scripted episodes, without Ray."""

# ruff: noqa: E402

import typing
from types import SimpleNamespace

import pytest
import typing_extensions

typing.TypedDict = typing_extensions.TypedDict  # all that these modules of SkyRL need of Python 3.12

from skyrl.train.config import SkyRLTrainConfig
from skyrl.train.generators.utils import prepare_generator_input
from skyrl.train.trainer import RayPPOTrainer
from transformers import AutoTokenizer

from rollyard import RollyardError
from rollyard.trainers.sampler import RolloutSampler
from rollyard.trainers.skyrl import RollyardGenerator
from tests.real.trainers.scripted import MODEL, TRAINED, script

ENGINES = SimpleNamespace(get_endpoint_url=lambda: "http://10.0.0.7:8000")


def make_trainer(*, step_wise=True):
    cfg, tokenizer = SkyRLTrainConfig(), AutoTokenizer.from_pretrained(MODEL)
    cfg.generator.step_wise_trajectories, cfg.generator.n_samples_per_prompt = step_wise, 4
    cfg.trainer.train_batch_size = cfg.trainer.policy_mini_batch_size = 2
    cfg.generator.inference_engine.enable_ray_prometheus_stats = cfg.trainer.enable_ray_gpu_monitor = False
    cfg.trainer.algorithm.grpo_norm_by_std = True
    generator = RollyardGenerator(RolloutSampler("tasks", "agent"), cfg, tokenizer, ENGINES)
    trainer = RayPPOTrainer(cfg, None, tokenizer, None, ENGINES, generator)
    trainer.dispatch = SimpleNamespace(get_lcm_dp_size=lambda: 1)  # of the workers, which need GPUs
    return trainer


def batch_for(phase):
    rows = [{"prompt": [], "env_class": None, "env_extras": {"task": t}, "uid": t} for t in ("mixed", "lost")]
    return prepare_generator_input(rows, 4, {"temperature": 0.7}, "none", phase, 3)[0]


async def test_every_row_of_a_scored_rollout_gets_its_advantage(monkeypatch):
    asked, trainer = script(monkeypatch), make_trainer()
    output = await trainer.generate(batch_for("train"))

    ((names, policy),) = asked
    assert (names, policy.base_url, policy.step) == (
        ["mixed"] * 4 + ["lost"] * 4,
        "http://10.0.0.7:8000/v1",
        3,
    )
    steps = [each.to_string() for each in output["trajectory_ids"]]
    assert steps == ["mixed_0", "mixed_0", "mixed_0", "mixed_1", "mixed_3", "lost_0"]
    uids = [each.instance_id for each in output["trajectory_ids"]]
    data = trainer.convert_to_training_input(*trainer.postprocess_generator_output(output, uids))
    data["values"] = None
    data = trainer.compute_advantages_and_returns(data)
    trained = data["advantages"] * data["loss_mask"]
    for place, (row, advantage) in enumerate(TRAINED):
        ids = data["sequences"][place][data["attention_mask"][place].bool()]
        assert ids.tolist() == row.prompt_ids + row.response_ids
        own = trained[place][data["response_mask"][place].bool()]
        assert own.tolist() == pytest.approx([advantage * each for each in row.mask], abs=1e-4)
    assert not data["loss_mask"][len(TRAINED) :].any()


async def test_an_evaluation_has_no_row_for_a_prompt_that_went_unscored(monkeypatch):
    script(monkeypatch)
    output = await make_trainer().generate(batch_for("eval"))
    assert {each.instance_id for each in output["trajectory_ids"]} == {"mixed"}


def test_one_row_for_each_rollout_is_refused():
    with pytest.raises(RollyardError, match="step_wise_trajectories"):
        make_trainer(step_wise=False)
