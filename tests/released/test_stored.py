"""What a release saved opens whole, and computes what it did then."""

import json
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from graphattn import EdgeBias
from graphattn.classification import Classifier
from graphattn.reasoning import LinkPredictor
from tests.released import api, stored

HERE = Path(__file__).parent


def short(path):
    return str(path.relative_to(HERE))


@pytest.mark.parametrize("path", sorted(HERE.glob("format_*/*.safetensors")), ids=short)
def test_state_dict_gives_the_saved_output(path):
    module, args, kwargs = stored.modules()[path.stem]
    state = load_file(path)
    expected = state.pop("expected output")
    module.load_state_dict(state)
    torch.testing.assert_close(module.eval()(*args, **kwargs), expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("path", sorted(HERE.glob("format_*/answers.json")), ids=short)
def test_model_folder_gives_the_saved_answers(path):
    model = LinkPredictor.load(path.with_name("model"))
    assert stored.answers(model) == pytest.approx(json.loads(path.read_text()), rel=1e-3)
    assert model.explain("a0", "aunt", "c0").rules


@pytest.mark.parametrize("path", sorted(HERE.glob("format_*/labelled.json")), ids=short)
def test_classifier_folder_gives_the_saved_labels(path):
    found = stored.labelled(Classifier.load(path.with_name("classifier")))
    assert found == pytest.approx(json.loads(path.read_text()), rel=1e-3)


def test_every_exported_module_is_stored():
    saved = {path.stem for path in HERE.glob("format_*/*.safetensors")}
    built = [module for name, (module, *_) in stored.modules().items() if name in saved]
    covered = {type(part) for module in built for part in module.modules()}
    classes = [each for each in api.exports() if isinstance(each, type)]
    missing = {each for each in classes if issubclass(each, torch.nn.Module)} - covered
    assert {each.__name__ for each in missing - {EdgeBias}} == {"ByName"}  # It has no parameters.
