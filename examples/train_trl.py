"""GRPO with TRL, on rollouts in pods that sample from a vLLM server.

    pip install '.[trl]'
    VLLM_SERVER_DEV_MODE=1 vllm serve MODEL --served-model-name policy --enable-auto-tool-choice ...
    python examples/train_trl.py MODEL --vllm http://HOST:8000 --tasks TASKS --agent NAME --out /shared/run

New weights go through --out, which vLLM must be able to read. Without --tasks and --agent, a small agent with
one shell tool has to find out which colour a toy task's grader wants.
"""

import argparse
import json
import os
from pathlib import Path

import httpx
from datasets import Dataset
from trl import GRPOConfig

from rollyard.tasks import folders
from rollyard.trainers.sampler import RolloutSampler
from rollyard.trainers.trl import RollyardGRPOTrainer

AGENT = """
import json, os, subprocess, sys, urllib.request
schema = {"type": "object", "properties": {"command": {"type": "string"}}}
tools = [{"type": "function", "function": {"name": "bash", "parameters": schema}}]
messages = [{"role": "user", "content": sys.stdin.read()}]
for turn in range(3):
    body = json.dumps({"messages": messages, "tools": tools, "max_tokens": 64}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
    messages.append(json.load(urllib.request.urlopen(request))["choices"][0]["message"])
    for call in messages[-1].get("tool_calls") or sys.exit():
        command = json.loads(call["function"]["arguments"]).get("command", "")
        output = subprocess.getoutput(command)
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
"""
GRADER = "if grep -qx gold answer; then echo 1; else echo 0; fi > /logs/verifier/reward.txt\n"


def write_toy_task(folder: Path, image: str) -> Path:
    (folder / "colour/tests").mkdir(parents=True, exist_ok=True)
    (folder / "colour/task.toml").write_text(f"[environment]\ndocker_image = {json.dumps(image)}\n")
    (folder / "colour/instruction.md").write_text("Write red, green, blue or gold into the file answer.\n")
    (folder / "colour/tests/test.sh").write_text(GRADER)
    return folder


def main(flags: argparse.Namespace) -> None:
    def load_weights(model, step: int) -> None:
        model.save_pretrained(folder := flags.out.absolute() / "weights")
        with httpx.Client(base_url=flags.vllm, timeout=600) as vllm:
            reload = {"method": "reload_weights", "kwargs": {"weights_path": str(folder)}}
            vllm.post("/collective_rpc", json=reload).raise_for_status()
            vllm.post("/reset_prefix_cache").raise_for_status()
            vllm.post("/update_weight_version", json={"new_version": str(step)}).raise_for_status()

    tasks = flags.tasks or write_toy_task(flags.out / "tasks", flags.image)
    served = {"name": flags.served_name, "baseURL": flags.base_url or f"{flags.vllm}/v1", "engine": "vllm"}
    agent = flags.agent or {"command": ["python3", "-c", AGENT], "model": served}
    config = GRPOConfig(
        output_dir=str(flags.out),
        max_steps=flags.steps,
        num_generations=flags.group_size,
        per_device_train_batch_size=flags.group_size * flags.tasks_per_step,
        learning_rate=flags.learning_rate,
        logging_steps=1,
        use_cpu=flags.cpu,
        bf16=not flags.cpu,
        disable_tqdm=True,
    )
    trainer = RollyardGRPOTrainer(
        flags.model,
        args=config,
        train_dataset=Dataset.from_dict({"prompt": [task.name for task in folders.find(tasks)]}),
        sampler=RolloutSampler(tasks, agent, tags={"run": flags.out.name}),
        load_weights=load_weights,
    )
    if flags.cpu:  # vLLM on a CPU keeps the output layer that it started with, so that must not change
        trainer.model.get_output_embeddings().requires_grad_(False)
    trainer.train()
    trainer.save_state()
    for entry in trainer.state.log_history[:-1]:
        print(f"step {entry['step']:2}  reward {entry['reward']:.2f}  {'#' * round(32 * entry['reward'])}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", help="a folder or a name on the Hugging Face Hub")
    parser.add_argument("--vllm", required=True, help="the server's root URL, from this machine")
    parser.add_argument("--out", type=Path, required=True, help="a folder for weights and checkpoints")
    parser.add_argument("--tasks", type=Path, help="a folder of tasks, in place of the toy task")
    parser.add_argument("--agent", help="an AgentSpec whose model is that server, in place of the toy agent")
    parser.add_argument(
        "--base-url", help="the toy agent's baseURL, if pods reach the server by another name"
    )
    parser.add_argument("--served-name", default="policy", help="the toy agent's name for the model")
    parser.add_argument("--image", default=os.environ.get("ROLLYARD_TASK_IMAGE", "python:3.12-slim"))
    parser.add_argument("--steps", type=int, default=16)
    parser.add_argument("--group-size", type=int, default=8)
    parser.add_argument("--tasks-per-step", type=int, default=1)
    parser.add_argument("--learning-rate", type=float, default=1e-6)
    parser.add_argument("--cpu", action="store_true")
    main(parser.parse_args())
