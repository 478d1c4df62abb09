"""Layers under ``torch.compile``, ``torch.export`` and both ONNX exporters."""

import io

import pytest
import torch
from torch.testing import assert_close

from graphattn import InputError, KnowledgeGraph, RuleFunction, RuleLayer
from tests.logic.programs import IGNORE_SINGLETONS, random_program

pytestmark = [
    pytest.mark.traced,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning"),
]

RING = KnowledgeGraph.from_triples([(a, "friend", b) for a, b in ("ab", "bc", "ca", "ba")])
ACYCLIC = r"""
    t(0.3) :: c(X) ; t(0.4) :: d(X) :- a(X).
    t(0.8) :: c(X) :- b(X), \+ a(X).
    :- c(X), b(X).
"""
NEIGHBOURS = ACYCLIC + "0.7 :: d(X) :- friend(X, Y), c(Y)."
CYCLIC = ACYCLIC + "t(0.7) :: c(X) :- friend(X, Y), c(Y)."
EVIDENCE = ACYCLIC + "evidence(c(a))."
PLAIN = [(ACYCLIC, None, semiring) for semiring in ("max-product", "max-min", "noisy-or", "exact")]
PLAIN += [(NEIGHBOURS, RING, "noisy-or"), (CYCLIC, RING, "exact")]
NOT_IN_ONNX = [(CYCLIC, RING, "max-product"), (EVIDENCE, RING, "exact")]


class WithLoss(torch.nn.Module):
    def __init__(self, rules, kg, semiring):
        super().__init__()
        self.layer = RuleLayer(rules, kg, ["a", "b"], ["c", "d"], semiring)

    def forward(self, x):
        y, loss = self.layer(x, return_loss=True)
        return y + loss


def over(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: f"{len(case[0])}-{case[2]}")


def truths(batch):
    x = torch.rand(batch, 3, 2)
    x[0, 1:] = torch.tensor([[0.0, 1.0], [1.0, 1.0]])
    return x


def assert_same(traced, model, x):
    def results(module):
        y = module(x.requires_grad_())
        return y, torch.autograd.grad(y.square().sum(), (x, *module.parameters()))

    assert_close(results(traced), results(model))


@over(NOT_IN_ONNX)
def test_compiled_and_exported_layers_have_the_values_and_gradients_at_any_batch_size(case):
    torch.compiler.reset()
    model, batch = WithLoss(*case), {"x": {0: torch.export.Dim("batch")}}
    exported = torch.export.export(model, (truths(4),), dynamic_shapes=batch).module()
    compiled = torch.compile(model, fullgraph=True, backend="aot_eager")
    for traced in (exported, compiled):
        assert_same(traced, model, truths(5))
        with pytest.raises(InputError, match="between 0 and 1"):
            traced(truths(5).add(1).requires_grad_())
    assert_same(exported, model, truths(1))


@over(PLAIN[:3])
def test_layer_without_a_graph_is_exported(case):
    model = WithLoss(*case)
    assert_same(torch.export.export(model, (truths(4),)).module(), model, truths(4))


def test_function_is_exported_with_its_check():
    rules, digits = "total(S) :- a(X), b(Y), S is X + Y.", {"a": range(2), "b": range(2)}
    add = RuleFunction(rules, digits, {"total": range(3)}, exclusive=["a", "b"])
    inputs = {"a": torch.randn(4, 2).softmax(1), "b": torch.tensor([0.2, 0.8])}
    exported = torch.export.export(add, (), inputs).module()
    assert_close(exported(**inputs), add(**inputs))
    with pytest.raises(InputError, match="softmax"):
        exported(a=inputs["a"], b=torch.ones(2))


def onnx_of(model, dynamo, x=None):
    example = (truths(4) if x is None else x,)
    onnxruntime = pytest.importorskip("onnxruntime")
    if dynamo:
        pytest.importorskip("onnxscript")
        shapes = {"x": {0: "batch"}}
        program = torch.onnx.export(model.eval(), example, dynamic_shapes=shapes, dynamo=True)
        data = program.model_proto.SerializeToString()
    else:
        file, names = io.BytesIO(), {"input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
        torch.onnx.export(model.eval(), example, file, dynamo=False, **names)
        data = file.getvalue()
    session = onnxruntime.InferenceSession(data)
    return lambda x: torch.from_numpy(session.run(None, {"x": x.numpy()})[0])


@pytest.mark.parametrize(("case", "dynamo"), [*((case, False) for case in PLAIN), (PLAIN[4], True)])
def test_onnx_gives_the_output_of_the_layer(case, dynamo):
    run = onnx_of(model := WithLoss(*case), dynamo)
    for x in (truths(1), truths(6)):
        assert_close(run(x), model(x))


@IGNORE_SINGLETONS
@pytest.mark.parametrize("seed", range(3))
def test_onnx_of_a_random_program(seed):
    kg, rules = random_program(seed, weighted=True, recursive=False)
    layer = RuleLayer(rules + ":- q(X), u(Y), edge(X, Y).", kg, ["red", "q"], ["q", "u", "w"])
    x = torch.rand(5, len(kg.entities), 2)
    assert_close(onnx_of(torch.nn.Sequential(layer), False, x[:4])(x), layer(x))


@over(NOT_IN_ONNX)
def test_onnx_refuses_what_it_cannot_hold(case):
    with pytest.raises(InputError, match="ONNX cannot hold"):
        onnx_of(WithLoss(*case), dynamo=False)


@pytest.mark.parametrize("trace", [torch.export.export, torch.jit.trace])
def test_what_is_searched_in_each_call_is_not_exported(trace):
    with pytest.raises(InputError, match="top-k"):
        trace(WithLoss(ACYCLIC, None, "top-k"), (truths(4),))
    model = WithLoss(NEIGHBOURS, RING, "max-product")
    model.forward = lambda x: model.layer(x, n_id=torch.arange(3))
    with pytest.raises(InputError, match="Export without it"):
        trace(model, (truths(4),))


def test_compile_leaves_a_sampled_batch_to_eager_code():
    layer, x = WithLoss(CYCLIC, RING, "max-product").layer, torch.rand(2, 2)
    compiled = torch.compile(layer, backend="aot_eager")
    for n_id in torch.tensor([[0, 1], [2, 1]]):
        assert_close(compiled(x, n_id=n_id), layer(x, n_id=n_id))
