"""Writes the tiny model for llama.cpp, at full precision: python to_gguf.py FOLDER.

llama.cpp needs one layer that sees the whole context, so a last layer of zeros is added. It changes nothing.
"""

import json
import sys
from pathlib import Path

import gguf
from safetensors.numpy import load_file


def describe(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_key_length(config["head_dim"])
    writer.add_value_length(config["head_dim"])
    writer.add_sliding_window(config["sliding_window"])
    writer.add_uint32("gemma3.attention.sliding_window_pattern", config["num_hidden_layers"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_eos_token_id(config["eos_token_id"])


def describe_tokenizer(writer, tokenizer):
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.USER_DEFINED}
    vocabulary, added = tokenizer["model"]["vocab"], tokenizer["added_tokens"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get) + [token["content"] for token in added])
    writer.add_token_types([gguf.TokenType.NORMAL] * len(vocabulary) + [kinds[t["special"]] for t in added])
    writer.add_token_merges([" ".join(merge) for merge in tokenizer["model"]["merges"]])
    writer.add_add_bos_token(False)


def main(folder):
    config = json.loads((folder / "config.json").read_text())
    weights, last = load_file(folder / "model.safetensors"), config["num_hidden_layers"]
    weights |= {name.replace(".0.", f".{last}."): 0 * each for name, each in weights.items() if ".0." in name}
    config["num_hidden_layers"] += 1
    writer = gguf.GGUFWriter(folder / "model.gguf", "gemma3")
    describe(writer, config)
    describe_tokenizer(writer, json.loads((folder / "tokenizer.json").read_text()))
    writer.add_chat_template((folder / "chat_template.jinja").read_text())
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GEMMA3, config["num_hidden_layers"])
    for name, weight in weights.items():
        # Transformers keeps a norm's weights as their distance from 1.
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), weight + (weight.ndim == 1))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
