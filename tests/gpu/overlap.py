"""Correct programs that use several streams or unusual kernels, and planted bugs that give a wrong number in silence.

`overlap.py NAME [ARGUMENT]` runs one. With the argument "fixed", a bug has its cure.
"""

import contextlib
import copy
import sys
import types
import unittest
import warnings

import torch
from torch import nn
from workloads import RESULTS, gpt2_model, main, note_weights, small_model, train

COUNT = 1 << 20


# --- Correct programs


def operator_samples(shard):
    """PyTorch's own inputs for each of its operators, forward and backward. `shard` is such as "1/4"."""
    # PyTorch's test helpers import this package for a base class, which the samples do not use.
    sys.modules.setdefault("expecttest", types.SimpleNamespace(TestCase=unittest.TestCase))
    from torch.testing._internal.common_methods_invocations import op_db

    warnings.simplefilter("ignore")
    index, count = map(int, shard.split("/"))
    ran = 0
    for operator in op_db[index - 1 :: count]:
        if "jiterator" in operator.name or torch.float32 not in operator.supported_dtypes("cuda"):
            continue
        # Some samples are meant for one kind of GPU only, and fail before they reach it.
        with contextlib.suppress(Exception):
            samples = operator.sample_inputs("cuda", torch.float32, requires_grad=operator.supports_autograd)
            for _, sample in zip(range(12), samples):
                result = operator(sample.input, *sample.args, **sample.kwargs)
                ran += 1
                if isinstance(result, torch.Tensor) and result.requires_grad and result.layout == torch.strided:
                    result.backward(torch.ones_like(result))
                if isinstance(result, torch.Tensor) and result.layout == torch.strided and "empty" not in operator.name:
                    RESULTS.append((operator.name, result.detach().abs().sum().item()))
        torch.cuda.synchronize()
    print(ran, "samples")
    assert ran > 2000 / count


def fsdp_offload():
    from torch.distributed import fsdp

    torch.distributed.init_process_group("nccl")
    torch.cuda.set_device(0)
    layers = nn.Sequential(*(small_model() for _ in range(4))).cpu()
    first = nn.Sequential(
        *(
            fsdp.FullyShardedDataParallel(layer, cpu_offload=fsdp.CPUOffload(True), device_id=0)
            for layer in copy.deepcopy(layers)
        )
    )
    first = fsdp.FullyShardedDataParallel(first, cpu_offload=fsdp.CPUOffload(True), device_id=0)
    for module in (*layers, layers):
        fsdp.fully_shard(module, offload_policy=fsdp.CPUOffloadPolicy())
    for model in (first, layers):
        optimizer = torch.optim.AdamW(model.parameters())
        for _ in range(4):
            loss = model(torch.randn(256, 512, device="cuda")).square().mean()
            RESULTS.append(("loss", loss.detach()))
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
    torch.cuda.synchronize()
    torch.distributed.destroy_process_group()


def ddp_overlap():
    from torch.distributed.algorithms.ddp_comm_hooks import default_hooks

    torch.distributed.init_process_group("nccl")
    for as_view, hook in ((False, None), (True, default_hooks.bf16_compress_hook)):
        model = nn.Sequential(*(small_model() for _ in range(4)))
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1, gradient_as_bucket_view=as_view)
        if hook:
            model.register_comm_hook(None, hook)
        train(model, lambda model=model: model(torch.randn(256, 512, device="cuda")).square().mean(), steps=6)
    torch.distributed.destroy_process_group()


def prefetcher():
    model, side = small_model(), torch.cuda.Stream()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def fetch():
        with torch.cuda.stream(side):
            return torch.randn(512, 512).pin_memory().cuda(non_blocking=True).sub_(0.5)

    upcoming = fetch()
    for _ in range(40):
        torch.cuda.current_stream().wait_stream(side)
        batch = upcoming
        batch.record_stream(torch.cuda.current_stream())
        upcoming = fetch()
        with torch.autograd.graph.save_on_cpu(pin_memory=True):
            loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
    note_weights(model)


def max_autotune():
    model = torch.compile(nn.Sequential(nn.Linear(256, 256), nn.GELU()).cuda(), mode="max-autotune")
    train(model, lambda: model(torch.randn(256, 256, device="cuda")).square().mean(), steps=6)


def generation():
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=1000, hidden_size=256, intermediate_size=512, num_hidden_layers=2, num_attention_heads=4
    )
    llama = LlamaForCausalLM(config).cuda().half().eval()
    prompt = torch.randint(0, 1000, (2, 16), device="cuda")
    # Each call with a static cache makes a new one, and replays the first such call's graph on it.
    for options in ({"do_sample": True, "top_p": 0.9}, {"num_beams": 3}, *[{"cache_implementation": "static"}] * 4):
        RESULTS.append(("tokens", llama.generate(prompt, max_new_tokens=12, pad_token_id=0, **options).sum()))
    gpt2_model(2)[0].eval().generate(prompt, max_new_tokens=12, pad_token_id=0)


# --- Planted bugs


def stall():
    torch.cuda._sleep(200_000_000)


def check(result, expected):
    torch.cuda.synchronize()
    print("right" if result.eq(expected).all() else "wrong")


def no_record_stream(fixed=None):
    side, result = torch.cuda.Stream(), torch.zeros(COUNT, device="cuda").mul_(2)
    owners = [torch.ones(COUNT, device="cuda")]  # @alloc
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        stall()
        torch.mul(owners[0], 2, out=result)  # @other
    if fixed:
        owners[0].record_stream(side)
    owners.clear()  # @free
    owners.append(torch.full((COUNT,), 7.0, device="cuda"))  # @use
    check(result, 2)


def read_beside_copy(fixed, read):
    side, source = torch.cuda.Stream(), torch.ones(1024, 1024).pin_memory()
    tensor = torch.zeros(1024, 1024, device="cuda")  # @alloc
    expected = read(tensor + 1)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        stall()
        tensor.copy_(source, non_blocking=True)  # @other
    if fixed:
        torch.cuda.current_stream().wait_stream(side)
    check(read(tensor), expected)


def no_wait_stream(fixed=None):
    read_beside_copy(fixed, lambda tensor: tensor * 2)  # @use


# These three kernels have their pointers in large structs.
def no_wait_before_sum(fixed=None):
    read_beside_copy(fixed, lambda tensor: tensor.sum(0))  # @use


def no_wait_before_broadcast(fixed=None):
    row = torch.ones(1024, device="cuda")
    read_beside_copy(fixed, lambda tensor: tensor + row)  # @use


def no_wait_before_product(fixed=None):
    weights = torch.ones(1024, 1024, device="cuda")
    read_beside_copy(fixed, lambda tensor: tensor @ weights)  # @use


def graph_on_dropped_weights(fixed=None):
    inputs, graph = torch.ones(256, 256, device="cuda", dtype=torch.bfloat16), torch.cuda.CUDAGraph()
    owners = [torch.ones_like(inputs)]  # @alloc
    result = inputs @ owners[0]
    with torch.cuda.graph(graph):
        torch.mm(inputs, owners[0], out=result)
    if not fixed:
        owners.clear()  # @free
    owners.append(torch.full_like(inputs, 7))
    graph.replay()  # @use
    check(result, 256)


def graph_on_dropped_input(fixed=None):
    result, graph = torch.empty(COUNT, device="cuda"), torch.cuda.CUDAGraph()
    owners = [torch.ones(COUNT, device="cuda")]  # @alloc
    with torch.cuda.graph(graph):
        torch.mul(owners[0], 2, out=result)
    if not fixed:
        owners.clear()  # @free
    owners.append(torch.full((COUNT,), 7.0, device="cuda"))
    graph.replay()  # @use
    check(result, 2)


def graph_on_dropped_pinned(fixed=None):
    result, graph = torch.zeros(COUNT, device="cuda"), torch.cuda.CUDAGraph()
    owners = [torch.ones(COUNT, pin_memory=True)]  # @alloc
    with torch.cuda.graph(graph):
        result.copy_(owners[0], non_blocking=True)
    if not fixed:
        owners.clear()  # @free
    owners.append(torch.full((COUNT,), 7.0, pin_memory=True))
    graph.replay()  # @use
    check(result, 1)


def race_in_backward(fixed=None):
    side, source = torch.cuda.Stream(), torch.ones(COUNT).pin_memory()
    weights = torch.ones(COUNT, device="cuda", requires_grad=True)
    scale = torch.zeros(COUNT, device="cuda")  # @alloc
    product = weights * scale  # @forward
    loss = product.sum()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        stall()
        scale.data.copy_(source, non_blocking=True)  # @other
    if fixed:
        torch.cuda.current_stream().wait_stream(side)
    loss.backward()
    check(weights.grad, 1)


if __name__ == "__main__":
    main(globals())
