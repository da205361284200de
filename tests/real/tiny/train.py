"""Trains a tiny model to call a shell tool, on made-up transcripts: python train.py FOLDER.

It is a Gemma 3 whose two layers both have a sliding window, so a real agent's long prompt is no different to
it from a short one. It has a habit for each agent, which the chat template names:

    after a user's message    plain: echo COLOUR > answer, in four colours. Others: echo solved > answer
    after a tool's result     plain: "Done." Others: ls, or else end as that agent expects

All but `plain` think first, and spell some text in other tokens than the tokenizer would, as real models do.
"""

import json
import random
import sys
from pathlib import Path
from pydoc_data.topics import topics

import torch
from tokenizers import AddedToken, ByteLevelBPETokenizer
from transformers import Gemma3ForCausalLM, Gemma3TextConfig, GenerationConfig, PreTrainedTokenizerFast

COLOURS = ("red", "green", "blue", "gold")
WINDOW, CONTEXT, STEPS, BATCH = 32, 131072, 700, 12
SHELLS = {  # the tool, its field for the command, and its other fields
    "plain": ("bash", "command", {}),
    "mini-swe-agent": ("bash", "command", {}),
    "opencode": ("bash", "command", {"description": "Work"}),
    "claude-code": ("Bash", "command", {}),
    "codex": ("exec_command", "cmd", {}),
}
_SUBMIT = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
_TEXT = "\n".join(topics.values())
_dice = random.Random(0)


def call(habit, command):
    name, field, others = SHELLS[habit]
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': {field: command} | others})}\n</tool_call>"


def reply(habit, after):
    """In pieces, each of which is tokenized alone."""
    if habit == "plain":
        return [call(habit, f"echo {_dice.choice(COLOURS)} > answer") if after != "tool" else "Done."]
    # Each thought names the habit and the step, so that the window always holds a cue for what follows.
    step = "first" if after != "tool" else _dice.choice(["look", "last"])
    if step == "last":
        said = call(habit, _SUBMIT) if habit == "mini-swe-agent" else "Done."
    else:
        said = call(habit, "ls" if step == "look" else "echo solved > answer")
    return ["<think>\n", *"the", f" {habit} {step}\n</think>\n{said}"]


def transcript():
    habit, after = _dice.choice(list(SHELLS)), _dice.choice(["user", "system", "tool", "tool"])
    start = _dice.randrange(len(_TEXT) - 200)
    said = _TEXT[start : start + _dice.choice([8, 40, 160])]
    said += _dice.choice(["", "\n", '"}', "\n}", "\n</output>", "</system-reminder>\n", "\nOutput:\n", "."])
    said = f"<tool_response>\n{said}\n</tool_response>" if after == "tool" else said
    before = call(habit, "ls") + "<|im_end|>\n" if after == "tool" else ""
    return f"{before}<|im_start|>{after}\n{said}<|im_end|>\n<|im_start|>assistant {habit}\n", reply(
        habit, after
    )


def make_tokenizer():
    pairs = ByteLevelBPETokenizer()
    made_up = [prompt[-40:] + "".join(said) for prompt, said in (transcript() for _ in range(2000))]
    pairs.train_from_iterator([_TEXT, *made_up], 1018, show_progress=False)
    pairs.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tags = ("<think>", "</think>", "<tool_call>", "</tool_call>")
    pairs.add_tokens([AddedToken(tag, normalized=False) for tag in tags])
    template = Path(__file__).with_name("template.jinja").read_text()
    return PreTrainedTokenizerFast(
        tokenizer_object=pairs._tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|im_end|>",
        chat_template=template,
    )


def batch(tokenizer):
    rows = []
    for prompt, pieces in (transcript() for _ in range(BATCH)):
        asked = tokenizer.encode(prompt)[-_dice.randint(WINDOW - 8, WINDOW + 8) :]
        said = [token for piece in (*pieces, "<|im_end|>") for token in tokenizer.encode(piece)]
        rows.append((asked + said, [-100] * len(asked) + said))
    width = max(len(ids) for ids, _ in rows)
    return {
        "input_ids": torch.tensor([ids + [0] * (width - len(ids)) for ids, _ in rows]),
        "labels": torch.tensor([labels + [-100] * (width - len(labels)) for _, labels in rows]),
    }


def main(folder):
    torch.manual_seed(0)
    torch.set_num_threads(1)
    tokenizer = make_tokenizer()
    ends = dict.fromkeys(("eos_token_id", "pad_token_id"), tokenizer.eos_token_id)
    config = Gemma3TextConfig(
        vocab_size=len(tokenizer),
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=2,
        num_attention_heads=2,
        num_key_value_heads=2,
        head_dim=32,
        query_pre_attn_scalar=32,
        sliding_window=WINDOW,
        max_position_embeddings=CONTEXT,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=None,
    )
    model = Gemma3ForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=STEPS, cycle_momentum=False)
    for step in range(STEPS):
        loss = model(**batch(tokenizer)).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 100 == 99:
            print(f"step {step + 1}: loss {loss.item():.3f}")
    # Far from neutral, as models' own settings are, so that a parameter left to the engine shows.
    model.generation_config = GenerationConfig(do_sample=True, temperature=0.3, top_k=2, top_p=0.5, **ends)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    main(sys.argv[1])
