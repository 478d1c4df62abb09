"""One of each thing that users store, and what it computes.

``python -m tests.released.stored FOLDER`` saves them with today's code, once for each new format.
"""

import json
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch_geometric.nn import GATv2Conv

import graphattn as ga
from graphattn import bias, nn, sequence
from graphattn.classification import classify
from graphattn.kg import Literal
from graphattn.reasoning import train

X = torch.arange(48.0).sin().view(6, 8)
EDGES = torch.tensor([[0, 1, 2, 3, 4, 5, 0, 2], [1, 2, 0, 0, 3, 3, 3, 1]])
TYPES = torch.tensor([0, 1, 2, 0, 1, 2, -1, 0])
KG = ga.KnowledgeGraph.from_triples(
    [
        *[("ann", "a", "Player"), ("bo", "a", "Person"), ("Player", "subClassOf", "Person")],
        *[("ann", "knows", "bo"), ("bo", "knows", "cy"), ("cy", "knows", "di")],
    ]
)
RULES = """
    t(0.5) :: Player(X) :- knows(Y, X), Player(Y).
    t(0.7) :: Person(X) :- Player(X).
    t(0.6) :: near(X, Y) :- knows(X, Y).
"""
CLASSES = ["Person", "Player"]


def modules():
    """By name: a new module, its positional inputs, and its keyword inputs."""
    graph, inputs = (X, EDGES), dict(edge_type=TYPES, elevation=X[:, 0] * 900)
    hops = dict(edge_distance=TYPES + 1, edge_offset=EDGES[0] - EDGES[1])
    biases = [
        *(bias.DistanceBias(40, mode=mode) for mode in ("linear", "bucket")),
        *(bias.DistanceBias(2), bias.RelationBias(3), bias.ElevationBias(per_head=True)),
        *(bias.GateBias(8), bias.OffsetBias(), bias.RelativeKeyBias(2, 4)),
        *(bias.RelationKeyBias(3, 4), ga.RuleBias(RULES, KG, "near")),
    ]
    conv = ga.GraphBiasAttention(8, 4, heads=2, beta=True, edge_dim=8, kv_heads=1, biases=biases)

    choice = "t(0.3) :: b(X) ; t(0.4) :: c(X) :- a(X)."
    function = ga.RuleFunction(choice, {"a": range(3)}, {"b": range(3)}, exclusive=["a"])
    function.register_forward_hook(lambda module, args, outputs: outputs["b"])

    def two():
        return [bias.RelationBias(3), bias.ElevationBias()]

    in_space = [bias.RadialBias(3), bias.RadialBias(400, metric="haversine"), bias.PathBias(3, 2)]
    shared = ga.GraphBiasTransformer(8, 4, 2, 3, heads=2, biases=two(), share_biases=True)
    places = dict(pos=X[:, :2], edge_path=torch.stack([TYPES, TYPES.flip(0)], dim=1))
    axioms = [("Cat", "subClassOf", "Pet"), ("Cat", "subClassOf", "Hunter")]
    axioms += [("Cat", "disjointWith", "Dog"), ("Dog", "equivalentClass", "Hound")]
    pets = ga.KnowledgeGraph.from_triples(axioms)
    own = dict(encoder=torch.nn.Linear(8, 4), multi_label=True)
    walking = dict(biases=[ga.RandomWalkBias(4)], content=False, feed_forward_channels=5)
    walker = ga.GraphBiasTransformer(8, 4, 2, heads=2, **walking)
    return {
        "random_walks": (walker, graph, dict(edge_walks=X[EDGES[0]].abs())),
        "concept_head": (ga.ConceptHead(8, pets), (X / 4,), {}),
        "own_encoder": (ga.SymbolicAttention(8, 4, ["Pet", "tame", "Cat"], pets, **own), (X,), {}),
        "shared_biases": (shared, graph, inputs),
        "space_and_paths": (ga.GraphBiasAttention(8, 4, heads=2, biases=in_space), graph, places),
        "attention": (conv, (*graph, X[EDGES[0]]), inputs | hops),
        "transformer": (ga.GraphBiasTransformer(8, 4, 2, 3, heads=2, biases=two()), graph, inputs),
        "accelerated": (ga.accelerate(GATv2Conv(8, 4, heads=2), biases=two()), graph, inputs),
        "mixed": (nn.MixedAttention(8, 4, 2, share=0.5), graph, dict(batch=None)),
        "mixed_heads": (sequence.MixedHeadAttention(8, 2, share=0.5), (X,), {}),
        "encoder": (sequence.EncoderBlock(8, 2, rope=True), (X,), {}),
        "decoder": (sequence.DecoderBlock(8, 2, cross_attention=True), (X, X.flip(0)), {}),
        "rules": (ga.RuleLayer(ga.Rules.parse(RULES), KG, CLASSES, CLASSES), (X[:, :2] ** 2,), {}),
        "function": (function, (), dict(a=X[:, :3].softmax(1))),
        "symbolic": (ga.SymbolicAttention(8, 4, CLASSES, KG, RULES, heads=2), graph, {}),
    }


def answers(model):
    found = model.predict(head="a0", relation="aunt", top=40, known=False)
    return {answer.entity: answer.score for answer in found}


def labelled(classifier):
    """For the entities of its own graph, and for a new one."""
    new = ga.KnowledgeGraph.from_triples(player(20))
    results = classifier.predict(), classifier.predict(new)
    return {f"{e} {r.predictions[e]}": p for r in results for e, p in r.confidences.items()}


def player(n):
    values = [("height", 170 + n % 7), ("motto", Literal(f"go w{n % 3}"))]
    return [(f"p{n}", *rest) for rest in [("a", "Player"), ("playsFor", f"t{n % 4}"), *values]]


def save_classifier(folder):
    kg = ga.KnowledgeGraph.from_triples([row for n in range(20) for row in player(n)])
    classifier = classify(kg, {f"p{n}": "ab"[n % 4 > 1 or n == 5] for n in range(14)}).classifier
    classifier.save(folder / "classifier")
    (folder / "labelled.json").write_text(json.dumps(labelled(classifier), indent=1) + "\n")


def save(folder):
    folder.mkdir()
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    for name, (module, args, kwargs) in modules().items():
        for parameter in module.parameters():
            parameter += torch.randn_like(parameter) / 8
        tensors = module.state_dict() | {"expected output": module.eval()(*args, **kwargs)}
        save_file(
            {k: v.contiguous().clone() for k, v in tensors.items()}, folder / f"{name}.safetensors"
        )

    rows = [(f"a{i}", "sister", f"b{i}") for i in range(12)] + [("a0", "born", 1961)]
    rows += [(f"b{i}", "parent", f"c{i}") for i in range(12)]
    rows += [(f"a{i}", "aunt", f"c{i}") for i in range(1, 12)]
    rules = ga.Rules.parse("aunt(X, Y) :- born(X, _), sister(X, P), parent(P, Y).")
    model = train(ga.KnowledgeGraph.from_triples(rows), rules=rules, steps=10)
    model.save(folder / "model")
    (folder / "answers.json").write_text(json.dumps(answers(model), indent=1) + "\n")
    save_classifier(folder)


if __name__ == "__main__":
    save(Path(sys.argv[1]))
