"""Compiles the kernels for GPUs that are not there, and reports on the binaries.

    python -m tests.ops.cuda.compiled

Calls go through the library's launch code and Triton's own specialization, so these are the
binaries that a card would run. It takes over Triton, and so needs a process of its own.
"""

import json
import re
import subprocess
import sys
import tempfile
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from graphattn.ops import cuda, graph_attention
from tests.ops.cases import FORMS, GRAPHS, arguments, hub, is_float, results


def layer(heads, channels, **options):
    return dict(heads=heads, kv_heads=heads, channels=channels, value_channels=channels) | options


CAPABILITIES = (80, 90)
LAYERS = {
    "4 x 32": layer(4, 32),
    "4 x 32, bfloat16": layer(4, 32, dtype=torch.bfloat16),
    "4 x 32, edge features and dropout": layer(4, 32, features=16, dropout=0.1),
    "4 x 32, GAT": layer(4, 32, score="additive", bias="column") | dict(channels=1),
    "4 x 32, GATv2": layer(4, 32, score="additive"),
    "4 x 32, relations": layer(4, 32, relations=20),
    "4 x 32, edge_k and edge_v": layer(4, 32, edge_k=4, edge_v=4),
    "8 x 64": layer(8, 64),
}
CASES = {
    **LAYERS,
    **FORMS,
    "everything, bfloat16": FORMS["everything"] | dict(dtype=torch.bfloat16),
    "additive everything, float16": FORMS["additive everything"] | dict(dtype=torch.float16),
    "wide": layer(1, 1433),
}


def compiled_by(run, capability):
    """The kernels that ``run()`` would launch."""
    found = {}

    def compile_only(function, _grid):
        def record(*args, **options):
            kernel = function.run(*args, grid=None, warmup=True, **options)
            found[kernel.hash] = kernel

        return record

    triton.JITFunction.__getitem__ = compile_only
    cuda.obstacle = lambda _: None
    triton.runtime.driver.set_active(
        SimpleNamespace(
            get_current_target=lambda: GPUTarget("cuda", capability, 32),
            get_current_device=lambda: capability,  # Triton keeps one target for each device.
            get_current_stream=lambda _: None,
        )
    )
    run()
    return found


def describe(kernel):
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        file.write(kernel.asm["cubin"])
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = dict(re.findall(r"(\w+):(\d+)", subprocess.check_output(command, text=True)))
    return {
        "name": kernel.name,
        "registers": int(usage["REG"]),
        "spilled bytes": int(usage["STACK"]),
        "shared bytes": kernel.metadata.shared,
        "atomics": bool(re.search(r"\b(atom|red)\.", kernel.asm["ptx"])),
        "16-byte loads": "ld.global.v4.b32" in kernel.asm["ptx"],
    }


def training_kernels(capability, form):
    given = arguments(hub(300), **form)
    return compiled_by(lambda: results(given, backend="triton"), capability)


def kernels_added_by_other_calls(form):
    """What other graphs, layouts and options compile, after one call on a graph with hubs."""

    def run():
        for graph in (hub(1004), hub(301), *(make() for make in GRAPHS.values())):
            given = arguments((graph[0].long(), *graph[1:]), **form)
            results(given | dict(scale=1.0, dropout=0.75), backend="triton")
            given["v"] = torch.cat([given["v"]] * 3, 1)[:, : given["v"].size(1)]
            graph_attention(**given, backend="triton")
            leaves = {name: t.requires_grad_() for name, t in given.items() if is_float(t)}
            graph_attention(**given | leaves, backend="triton").sum().backward()

    known = training_kernels(90, form)
    return [kernel.name for key, kernel in compiled_by(run, 90).items() if key not in known]


def overflow_checks_in_the_hash():
    """The lines of the dropout hash that TRITON_DEBUG=1 would stop at when they wrap around."""
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.debug = True
        given = arguments(hub(3), dropout=0.5)
        kernels = compiled_by(lambda: graph_attention(**given, backend="triton"), 90).values()
    (code,) = (kernel.asm["ttir"] for kernel in kernels if kernel.name == "_attend")
    assert "overflow detected" in code  # Other arithmetic is checked, so the debug mode is on.
    places = dict(re.findall(r"^(#loc\d*) = (.*)", code, re.MULTILINE))

    def spelt_out(text):
        return re.sub(r"#loc\d*", lambda found: spelt_out(places[found[0]]), text)

    checks = [spelt_out(line) for line in code.splitlines() if "overflow detected" in line]
    return [line for line in checks if "terms.py" in line]


def report():
    return {
        "kernels": {
            f"sm_{capability}": {
                case: [describe(kernel) for kernel in training_kernels(capability, form).values()]
                for case, form in CASES.items()
            }
            for capability in CAPABILITIES
        },
        "overflow checks": overflow_checks_in_the_hash(),
        "recompiled": [
            *kernels_added_by_other_calls(FORMS["everything"]),
            *kernels_added_by_other_calls(FORMS["additive everything"]),
            *kernels_added_by_other_calls(FORMS["relations and everything"]),
        ],
    }


if __name__ == "__main__":
    json.dump(report(), sys.stdout, indent=1)
