"""The PyTorch programs of the GPU suite. `workloads.py NAME [ARGUMENT]` runs one."""

import contextlib
import json
import os
import sys

import torch
import triton
import triton.language as tl
from torch import nn

RESULTS = []


def main(programs):
    """Runs the program that the command line names, and prints the numbers that it has noted in RESULTS."""
    torch.manual_seed(0)
    programs[sys.argv[1]](*sys.argv[2:])
    if RESULTS:
        print("results", json.dumps([(name, float(value)) for name, value in RESULTS]))


def train(model, loss_of, steps=4):
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    for _ in range(steps):
        RESULTS.append(("loss", step(optimizer, loss_of).clone()))
    torch.cuda.synchronize()


def step(optimizer, loss_of):
    with torch.autocast("cuda", dtype=torch.bfloat16):
        loss = loss_of()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def note_weights(model):
    RESULTS.extend(("weights", weights.detach().abs().sum()) for weights in model.parameters())


def gpt2_model(layers, sequences=2):
    from transformers import GPT2Config, GPT2LMHeadModel

    with torch.device("cuda"):
        model = GPT2LMHeadModel(GPT2Config(n_layer=layers, n_embd=1024, n_head=16))
        tokens = torch.randint(0, 50257, (sequences, 1024))
    return model, lambda: model(tokens, labels=tokens).loss


def small_model():
    return nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.LayerNorm(2048), nn.Linear(2048, 512)).cuda()


# --- Correct programs


def gpt2():
    torch.distributed.init_process_group("nccl")
    model, _ = gpt2_model(6)
    model = nn.parallel.DistributedDataParallel(model)
    tokens = torch.randint(0, 50257, (2, 1024), device="cuda")
    train(model, lambda: model(tokens, labels=tokens).loss)
    torch.distributed.destroy_process_group()


def lstm():
    model = nn.LSTM(128, 512, num_layers=2, dropout=0.1).cuda()
    train(model, lambda: model(torch.randn(100, 32, 128, device="cuda"))[0].float().square().mean())


def dcgan():
    def layers(convolution, widths, activation):
        return [
            layer
            for a, b in zip(widths, widths[1:])
            for layer in (convolution(a, b, 4, 2, 1), nn.BatchNorm2d(b), activation())
        ]

    generator = nn.Sequential(*layers(nn.ConvTranspose2d, [100, 256, 128, 64, 3], nn.ReLU)).cuda()
    critic = nn.Sequential(*layers(nn.Conv2d, [3, 64, 128, 256], nn.LeakyReLU), nn.Conv2d(256, 1, 8)).cuda()
    torch.backends.cudnn.benchmark = True

    def loss():
        real, noise = torch.randn(32, 3, 64, 64, device="cuda"), torch.randn(32, 100, 4, 4, device="cuda")
        return nn.functional.softplus(critic(generator(noise))).mean() + nn.functional.softplus(-critic(real)).mean()

    train(nn.ModuleList([generator, critic]), loss)


def compiled():
    for mode in ("default", "reduce-overhead"):
        model = torch.compile(small_model(), mode=mode)
        train(model, lambda: model(torch.randn(64, 512, device="cuda")).square().mean(), steps=6)


def graphs():
    model = torch.cuda.make_graphed_callables(small_model(), (torch.randn(64, 512, device="cuda"),))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for _ in range(5):
        model(torch.randn(64, 512, device="cuda")).square().mean().backward()
        optimizer.step()
        torch.cuda.empty_cache()
    note_weights(model)


def expandable():
    model = small_model()
    for rows in (4096, 64, 32768, 128, 16384):
        train(model, lambda: model(torch.randn(rows, 512, device="cuda")).square().mean(), steps=2)
        torch.cuda.empty_cache()


def dataloader():
    model = small_model()
    data = torch.utils.data.TensorDataset(torch.randn(2048, 512))
    for (batch,) in torch.utils.data.DataLoader(data, batch_size=64, num_workers=3, pin_memory=True):
        train(model, lambda: model(batch.cuda(non_blocking=True)).square().mean(), steps=1)


# --- Planted bugs. With the argument "fixed", the tensor stays alive.


@triton.jit
def double(pointer, COUNT: tl.constexpr):
    offsets = tl.arange(0, COUNT)
    tl.store(pointer + offsets, tl.load(pointer + offsets) * 2)


class Borrowed:
    """A tensor's address, without the tensor."""

    dtype = torch.float32

    def __init__(self, tensor):
        self.address = tensor.data_ptr()
        self.__cuda_array_interface__ = tensor.__cuda_array_interface__

    def data_ptr(self):
        return self.address


def triton_on_dead_tensor(fixed=None):
    owners = [torch.ones(1024, device="cuda")]  # @alloc
    borrowed = Borrowed(owners[0])
    if not fixed:
        owners.clear()  # @free
    double[(1,)](borrowed, 1024)  # @use
    torch.cuda.synchronize()


def view_of_freed_memory(fixed=None):
    owners = [torch.ones(1024, device="cuda")]  # @alloc
    view = torch.as_tensor(Borrowed(owners[0]), device="cuda")
    if not fixed:
        owners.clear()  # @free
    view.mul_(2)  # @use
    torch.cuda.synchronize()


def graph_after_empty_cache(fixed=None):
    result = torch.empty(8 << 20, device="cuda")
    owners = [torch.ones(8 << 20, device="cuda")]  # @alloc
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        torch.mul(owners[0], 2, out=result)
    if not fixed:
        owners.clear()
    torch.cuda.empty_cache()  # @free
    graph.replay()  # @use
    torch.cuda.synchronize()


@triton.jit
def scale(source, target, count, BLOCK: tl.constexpr, MASKED: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(source + offsets, mask=offsets < count)
    tl.store(target + offsets, values * 2, mask=offsets < count if MASKED else None)


def unmasked_store(fixed=None):
    source = torch.ones(1000, device="cuda")
    target = torch.empty(1000, device="cuda")  # @alloc
    scale[(4,)](source, target, 1000, 256, bool(fixed))  # @use
    with contextlib.suppress(RuntimeError):
        for _ in range(20):
            source = source + target
        torch.cuda.synchronize()


def store_in_slack(fixed=None):
    source = torch.ones(4, device="cuda")
    target = torch.empty(3, device="cuda")  # @alloc
    scale[(1,)](source, target, 3, 4, bool(fixed))
    torch.cuda.synchronize()


def embedding_then_more(fixed=None):
    table = torch.nn.Embedding(10, 4).cuda()
    indices = torch.tensor([3 if fixed else 10], device="cuda")
    (table(indices * 0) * 2).sum().item()  # Loading a kernel waits for the GPU.
    torch.cuda._sleep(200_000_000)
    rows = table(indices)  # @use
    with contextlib.suppress(RuntimeError):
        for _ in range(20):
            rows = rows * 2
        torch.cuda.synchronize()


def reads_new_tensor():
    torch.ones(1024, device="cuda")
    print(torch.empty(1024, device="cuda").isnan().all().item())


def index_out_of_range(fixed=None):
    """The kernel's assert fails. The program ignores that, and exits with 0."""
    table = torch.nn.Embedding(10, 4).cuda()
    indices = torch.tensor([3 if fixed else 10], device="cuda")
    for _ in range(3):
        with contextlib.suppress(RuntimeError):
            table(indices)  # @use
            torch.cuda.synchronize()
    os._exit(0)


def keeps_losses():
    """Each loss keeps its step's activations, until the memory fraction is used up."""
    torch.cuda.set_per_process_memory_fraction((1 << 30) / torch.cuda.mem_get_info()[1])
    ballast = torch.empty(600 << 20, dtype=torch.uint8, device="cuda")
    model, batch, losses = small_model(), torch.randn(256, 512, device="cuda"), [ballast]
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:
            losses.append(model(batch).square().mean())  # @alloc


if __name__ == "__main__":
    main(globals())
