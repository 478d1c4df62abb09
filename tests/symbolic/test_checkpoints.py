import io

import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from graphattn import ConceptAttention, ConceptHead, InputError, KnowledgeGraph, SymbolicAttention
from tests.pyg.support import shaken
from tests.symbolic.test_concept_attention import ANIMALS, hierarchy

X = torch.arange(12.0).sin().view(3, 4).double()
GROWN = [*ANIMALS, ("Ant", "Animal"), ("Größe", "Cat")]


def symbolic(width, kg):
    return SymbolicAttention(width, 4, list(ConceptHead(1, kg).classes))


def with_encoder(width, kg):
    classes = ["tame", *ConceptHead(1, kg).classes]
    return SymbolicAttention(width, 4, classes, kg, encoder=torch.nn.Tanh(), multi_label=True)


EVERY_LAYER = pytest.mark.parametrize(
    "make", [ConceptAttention, ConceptHead, symbolic, with_encoder]
)


def through_torch(state):
    torch.save(state, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=True)


def through_safetensors(state):
    return safetensors.torch.load(safetensors.torch.save(state))


def averaged(state):
    return {key: (value + value + value) / 3 for key, value in state.items()}


@EVERY_LAYER
@pytest.mark.parametrize("stored", [through_torch, through_safetensors, averaged])
def test_checkpoint_of_other_classes_is_refused(make, stored):
    def model(pair):
        return torch.nn.Sequential(make(4, hierarchy([pair])))

    state = stored(model(("a", "b")).state_dict())
    model(("a", "b")).load_state_dict(state)
    with pytest.raises(InputError, match=r"lacks: 'a', 'b'.*'0.class_names'"):
        model(("dog", "zebra")).load_state_dict(state)
    model(("dog", "zebra")).load_state_dict({k: v for k, v in state.items() if "names" not in k})


@pytest.mark.parametrize("make", [ConceptHead, symbolic])
def test_grown_ontology_keeps_the_old_classes_outputs(make):
    old, new = (shaken(make(4, hierarchy(pairs))) for pairs in (ANIMALS, GROWN))
    new.load_state_dict(old.state_dict())
    assert_close(new(X)[:, [new.classes.index(name) for name in old.classes]], old(X))


@EVERY_LAYER
def test_new_classes_keep_the_weights_that_they_had(make):
    old, new = (shaken(make(4, hierarchy(pairs))) for pairs in (ANIMALS, GROWN))
    saved, before = old.state_dict(), {k: v.clone() for k, v in new.state_dict().items()}
    new.load_state_dict(saved)
    for key, value in new.named_parameters():
        if value.shape == saved[key].shape:
            assert torch.equal(value, saved[key])
        else:
            assert torch.equal(value[[0, 2, 3, 4, 6]], saved[key])
            assert torch.equal(value[[1, 5]], before[key][[1, 5]])


def test_columns_in_another_order_follow_their_names():
    old, new = (shaken(SymbolicAttention(4, 4, list(names))) for names in ("abc", "cab"))
    new.load_state_dict(old.state_dict())
    assert_close(new(X), old(X)[:, [2, 0, 1]])


def test_what_cannot_be_matched_is_named():
    state = ConceptHead(4, hierarchy()).state_dict()
    with torch.device("meta"):
        grown = ConceptHead(4, hierarchy(GROWN))
    with pytest.raises(InputError, match="meta device"):
        grown.load_state_dict(state, assign=True)
    with pytest.raises(RuntimeError, match="size mismatch for weight"):
        ConceptHead(5, hierarchy(GROWN)).load_state_dict(state)
    with pytest.raises(InputError, match="damaged"):
        grown.load_state_dict(state | {"class_names": state["class_names"][:9]})


def test_a_new_class_above_the_old_ones_leaves_them_as_likely():
    rows = [("cat", "subClassOf", "animal"), ("dog", "subClassOf", "animal")]
    more = [("cat", "subClassOf", "pet"), ("pet", "subClassOf", "animal")]
    more += [(name, "subClassOf", "animal") for name in "vwxyz"] + [("animal", "subClassOf", "top")]
    old, new = (ConceptHead(4, KnowledgeGraph.from_triples(r)) for r in (rows, rows + more))
    torch.nn.init.normal_(old.weight)
    new.load_state_dict(old.state_dict())
    x, columns = torch.randn(20, 4), list(map(new.classes.index, old.classes))
    torch.testing.assert_close(new(x)[:, columns], old(x), rtol=0, atol=0.1)
