"""Sequence attention against torch's own. float32, a batch of one unless a row says otherwise.

python benchmarks/sequence.py [window] [scaling] [dense] [density] [int8]
"""

import argparse
import io
import statistics
from collections.abc import Callable
from copy import deepcopy

import torch
import torch.nn.functional as F
from harness import Measurement, duration, isolated, measure, mebibytes, processor, table
from torch import Tensor
from torch.nn import Module, Sequential

from graphattn.sequence import DecoderBlock, MultiHeadAttention, masks, quantize_int8

THREADS = 2


def training(layer: Module, x: Tensor, run: Callable[[Tensor], Tensor]) -> Callable[[], None]:
    """A forward and a backward pass, to the parameters and the input."""
    x, grad = x.requires_grad_(), torch.randn_like(x)

    def step() -> None:
        layer.zero_grad()
        x.grad = None
        run(x).backward(grad)

    return step


def in_turns(*steps: Callable[[], object], rounds: int = 25) -> list[float]:
    """The median time of each. They take turns, so that a slow spell hits them alike."""
    times = [[measure(s, warmup=0, repeats=1).seconds for s in steps] for _ in range(rounds + 1)]
    return [statistics.median(column[1:]) for column in zip(*times, strict=True)]


def window_case(tokens: int, peer: bool) -> Measurement:
    """The same four linear maps on both sides. The peer's mask is made once, in its best form."""
    torch.set_num_threads(THREADS)
    layer, mask = MultiHeadAttention(128, 4), masks.causal() & masks.window(128)
    layer(torch.randn(2000, 128), mask=mask).sum().backward()  # Load the kernels first.
    additive = None

    def with_dense_mask(x: Tensor) -> Tensor:
        nonlocal additive
        if additive is None:  # During the warm-up, so that it counts as memory but not as time.
            additive = torch.full((tokens, tokens), -torch.inf)
            additive[tuple(mask.edge_index(tokens).flip(0))] = 0
        maps = layer.lin_query, layer.lin_key, layer.lin_value
        q, k, v = (linear(x).unflatten(2, (4, 32)).transpose(1, 2) for linear in maps)
        return layer.lin_out(
            F.scaled_dot_product_attention(q, k, v, additive).transpose(1, 2).flatten(2)
        )

    run = with_dense_mask if peer else lambda x: layer(x, mask=masks.causal() & masks.window(128))
    return measure(training(layer, torch.randn(1, tokens, 128), run), seconds=1.5)


def window() -> str:
    peer, ours = (isolated(window_case, 16_384, is_peer) for is_peer in (True, False))
    rows = [
        [name, duration(m.seconds), mebibytes(m.peak_bytes)]
        for name, m in (("scaled_dot_product_attention", peer), ("graphattn", ours))
    ]
    ratios = f"{peer.seconds / ours.seconds:.1f}x", f"1/{peer.peak_bytes / ours.peak_bytes:.1f}"
    header = ["Causal window of 128, 16,384 tokens, 4 x 32", "Train", "Peak memory"]
    return table(header, [*rows, ["ratio", *ratios]])


def scaling() -> str:
    rows = []
    for tokens in (16_384, 65_536, 163_840):
        m = isolated(window_case, tokens, False)
        each = f"{m.seconds / tokens * 1e6:.1f} µs", f"{m.peak_bytes / tokens / 1024:.1f} KiB"
        rows.append([f"{tokens:,}", duration(m.seconds), mebibytes(m.peak_bytes), *each])
    return table(["Tokens", "Train", "Peak memory", "Time per token", "Memory per token"], rows)


def dense_case(batch: int, tokens: int, preset: str, causal: bool) -> list[str]:
    ours = MultiHeadAttention.preset(preset)
    theirs = torch.nn.MultiheadAttention(ours.channels, ours.heads, batch_first=True)
    x = torch.randn(batch, tokens, ours.channels)
    later = torch.full((tokens, tokens), -torch.inf).triu(1) if causal else None
    runs = {
        ours: lambda x: ours(x, mask=masks.causal() if causal else None),
        theirs: lambda x: theirs(x, x, x, need_weights=False, attn_mask=later, is_causal=causal)[0],
    }
    train = in_turns(*(training(layer, x, run) for layer, run in runs.items()), rounds=15)

    def peer(mode: bool) -> Tensor:
        """eval() switches to another kernel, which is not always the faster one."""
        return runs[theirs.train(mode)](x)

    with torch.inference_mode():
        own, *peers = in_turns(lambda: runs[ours](x), lambda: peer(True), lambda: peer(False))
    infer = own, min(peers)
    name = f"{batch} x {tokens}, {ours.channels}/{ours.heads}, {'causal' if causal else 'dense'}"
    return [name, *(f"{a / b:.2f} ({duration(a)})" for a, b in (train, infer))]


def dense() -> str:
    shapes = [(16, 128, "small"), (1, 2048, "small"), (2, 512, "base")]
    rows = [dense_case(*shape, causal) for shape in shapes for causal in (False, True)]
    return table(["Time over nn.MultiheadAttention's", "Train", "Inference"], rows)


def density_case(tokens: int, preset: str, stride: int) -> str:
    x, steps = torch.randn(2, tokens, MultiHeadAttention.preset(preset).channels), []
    for path in ("sparse", "dense"):
        layer = MultiHeadAttention.preset(preset, path=path)
        steps.append(training(layer, x, lambda x, f=layer: f(x, mask=masks.strided(stride))))
    fused, plain = in_turns(*steps, rounds=3)
    return f"{fused / plain:.2f}"


def density() -> str:
    strides, shapes = (16, 8, 5, 4, 3, 2), [(256, "small"), (1024, "small"), (512, "base")]
    rows = [
        [f"2 x {tokens}, {preset}", *(density_case(tokens, preset, s) for s in strides)]
        for tokens, preset in shapes
    ]
    return table(["Sparse over dense train time, at density", *(f"1/{s}" for s in strides)], rows)


@torch.no_grad()
def int8() -> str:
    model = Sequential(DecoderBlock(512, 8), DecoderBlock(512, 8)).eval()
    variants = {
        "float32": model,
        "INT8 weights": quantize_int8(deepcopy(model)),
        "INT8 weights and activations": quantize_int8(deepcopy(model), activations=True),
    }
    x, rows = torch.randn(1, 256, 512), []
    expected = model(x)
    for name, variant in variants.items():
        torch.save(variant.state_dict(), file := io.BytesIO())
        times = [measure(lambda f=variant, x=part: f(x), seconds=0.3) for part in (x, x[:, :1])]
        error = (variant(x) - expected).norm() / expected.norm()
        size = f"{file.tell() / 2**20:.1f} MiB"
        rows.append([name, size, *(duration(m.seconds) for m in times), f"{error:.2%}"])
    return table(["Two untrained 512/8 blocks", "Size", "256 tokens", "1 token", "Error"], rows)


def main() -> None:
    sections = {f.__name__: f for f in (window, scaling, dense, density, int8)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", metavar="|".join(sections), help="default: all")
    chosen = parser.parse_args().sections or sections
    if unknown := set(chosen) - set(sections):
        parser.error(f"There is no section {unknown.pop()!r}.")
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    print(f"{processor()}, {THREADS} threads, torch {torch.__version__}")
    for name in chosen:
        print("\n" + sections[name](), flush=True)


if __name__ == "__main__":
    main()
