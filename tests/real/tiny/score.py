"""Prints the logprob that the model itself gives each trained token of each sample on stdin.

python score.py FOLDER < samples.jsonl
"""

import json
import sys

import torch
from transformers import AutoModelForCausalLM


def scores(model, sample):
    """In stretches that begin beyond the model's sight, since it would mask a whole square otherwise."""
    ids, sight = sample["input_ids"], model.config.sliding_window * model.config.num_hidden_layers
    temperature = sample["sampling"]["temperature"]
    for start in range(0, len(ids), 256):
        places = [place for place in range(start, min(len(ids), start + 256)) if sample["loss_mask"][place]]
        if places:
            first = max(0, start - sight - 1)
            seen = torch.tensor([ids[first : places[-1]]])
            logits = model(seen, position_ids=torch.arange(first, places[-1])[None]).logits[0]
            logprobs = (logits / temperature).log_softmax(-1)
            yield from (logprobs[place - first - 1, ids[place]].item() for place in places)


if __name__ == "__main__":
    loaded = AutoModelForCausalLM.from_pretrained(sys.argv[1])
    with torch.no_grad():
        print(json.dumps([list(scores(loaded, json.loads(line))) for line in sys.stdin]))
