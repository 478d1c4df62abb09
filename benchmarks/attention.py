"""GraphBiasAttention against eager PyG, compiled PyG and DGL: whole layers, float32, one run.

    python benchmarks/attention.py                  # everything, on the CPU
    python benchmarks/attention.py --only train     # the cases whose name matches
    python benchmarks/attention.py --device cuda

Ours carries a RelationBias; the peers carry no bias. docs/performance.md has the method.
"""

import argparse
import gc
import os
import re
import time
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from importlib.util import find_spec

import torch
from attention_cases import CASES, Case, make_step
from harness import Measurement, duration, isolated, measure, mebibytes, processor, table

PEERS = ("eager", "compiled", "dgl")


def run(case: Case, layer: str, device: str, threads: int) -> Measurement | None:
    """One layer on one case, or ``None`` if it does not fit in the device's memory."""
    torch.set_num_threads(threads)
    try:
        if layer != "compiled":  # Load and compile on a toy, so that the peak is the graph's alone.
            make_step(replace(case, nodes=200, edges=5000, graphs=1), layer, device)()
        else:  # Or a second shape would get slower code for dynamic sizes.
            torch.compiler.reset()
        step = make_step(case, layer, device)
        if device == "cpu":
            return measure(step, seconds=2)
        gc.collect()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        result = measure(lambda: (step(), torch.cuda.synchronize()), warmup=3, seconds=0.5)
        return replace(result, peak_bytes=torch.cuda.max_memory_allocated() - before)
    except torch.OutOfMemoryError:
        return None


def run_isolated(case: Case, layer: str, device: str, threads: int) -> Measurement | None:
    os.environ["THP_MEM_ALLOC_ENABLE"] = str(int(case.huge_pages))  # torch reads it at start.
    try:
        return isolated(run, case, layer, device, threads)
    except BrokenProcessPool:  # The system killed it.
        return None


def take_turns(case: Case, layers: list[str], threads: int) -> dict[str, Measurement | None]:
    """A quick case is easily disturbed, so its layers take turns here. The middle turn counts."""
    torch.set_num_threads(threads)
    steps = [make_step(case, layer, "cpu") for layer in layers]
    turns = [[measure(step, warmup=2, seconds=0.05) for step in steps] for _ in range(11)]
    return {
        layer: sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]
        for layer, runs in zip(layers, zip(*turns, strict=True), strict=True)
    }


def row(case: Case, results: dict[str, Measurement | None]) -> list[str]:
    ours, eager = results["ours"], results.get("eager")
    if ours is None:
        return [case.name, "out of memory", *[""] * 5]
    cells = [case.name, f"{duration(ours.seconds)} ±{ours.spread / 2:.0%}"]
    for peer in PEERS:
        if result := results.get(peer):
            cells.append(f"**{result.seconds / ours.seconds:.3g}x** ({duration(result.seconds)})")
        else:
            cells.append("out of memory" if peer in results else "")
    if case.edges < 10**5:  # The peak would be the allocator's noise.
        return [*cells, "", ""]
    share = ""
    if eager:
        share = f"1/{eager.peak_bytes / ours.peak_bytes:.1f} of {mebibytes(eager.peak_bytes)}"
    return [*cells, mebibytes(ours.peak_bytes), share]


def first_call() -> float:
    """Seconds for the first training step of a process, which compiles the kernels."""
    step = make_step(Case("", nodes=2708, edges=10556), "ours", "cpu")
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def distances(tool: str) -> Measurement:
    """All pairs within 2 hops, on 100k nodes and 300k edges. networkx is given its graph built."""
    import networkx
    from torch_geometric.data import Data

    from graphattn.transforms import AddGraphDistance

    torch.manual_seed(0)
    data = Data(edge_index=torch.randint(100_000, (2, 300_000)), num_nodes=100_000)
    if tool == "ours":
        return measure(lambda: AddGraphDistance(2)(data), seconds=1)
    graph = networkx.DiGraph(data.edge_index.t().tolist())
    return measure(lambda: dict(networkx.all_pairs_shortest_path_length(graph, cutoff=2)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", choices=CASES, default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="run the cases whose name matches")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    args = parser.parse_args()

    cases = [case for case in CASES[args.device] if re.search(args.only, case.name)]
    layers = {c: [layer for layer in ("ours", *args.peers) if layer in c.layers] for c in cases}
    if any("dgl" in each for each in layers.values()) and not find_spec("dgl"):
        parser.error("DGL is missing. Run `make bench`, or pass --peers eager compiled.")

    machine = torch.cuda.get_device_name() if args.device == "cuda" else processor()
    print(f"{machine}, {args.threads} threads, torch {torch.__version__}\n")
    header = ["Case", "graphattn", "Eager PyG", "Compiled PyG", "DGL", "Peak memory", "Of eager's"]
    print(table(header, []))
    # torch counts a GPU's memory itself, so there one process serves all cases.
    runner = run_isolated if args.device == "cpu" else run
    for case in cases:  # Each row is printed at once: a run that is cut short still has figures.
        if case.edges < 10**5:
            results = take_turns(case, layers[case], args.threads)
        else:
            results = {
                layer: runner(case, layer, args.device, args.threads) for layer in layers[case]
            }
        print("|", " | ".join(row(case, results)), "|", flush=True)
    print()
    if args.device == "cpu" and re.search(args.only, "first call"):
        print(f"First call in a new process: {duration(isolated(first_call))}")
    if args.device == "cpu" and re.search(args.only, "AddGraphDistance"):
        ours, peer = (isolated(distances, tool).seconds for tool in ("ours", "networkx"))
        print(f"AddGraphDistance: {duration(ours)}, {peer / ours:.0f}x networkx ({duration(peer)})")


if __name__ == "__main__":
    main()
