"""The benchmark's programs. `timed.py NAME` reads numbers of steps to run, and answers each with their mean time."""

import json
import os
import sys
import time

import torch
from workloads import gpt2_model, main, step


def serve(one_step):
    if os.environ.get("RECORD_MEMORY_HISTORY"):
        torch.cuda.memory._record_memory_history()
    for steps in map(int, sys.stdin):
        start = time.perf_counter()
        for _ in range(steps):
            one_step()
            torch.cuda.synchronize()
        print(json.dumps({"mean_ms": (time.perf_counter() - start) * 1000 / steps}), flush=True)


def training(sequences=2):
    model, loss_of = gpt2_model(24, sequences)
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    serve(lambda: step(optimizer, loss_of))


def busy():
    training(10)


def generation(**options):
    """A step is 16 tokens."""
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(hidden_size=1024, intermediate_size=4096, num_hidden_layers=8, num_attention_heads=16)
    llama = LlamaForCausalLM(config).cuda().half().eval()
    prompt = torch.randint(0, 1000, (1, 16), device="cuda")
    serve(lambda: llama.generate(prompt, min_new_tokens=16, max_new_tokens=16, pad_token_id=0, **options))


def generation_with_graphs():
    """With a static cache, transformers compiles each token's forward pass into a graph."""
    generation(cache_implementation="static")


if __name__ == "__main__":
    main(globals())
