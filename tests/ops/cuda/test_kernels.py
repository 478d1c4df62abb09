import pytest

from tests.ops.cases import FORMS, GRAPHS, arguments, assert_equals_reference, hub


@pytest.mark.parametrize("form", FORMS)
def test_every_form_equals_the_reference(form, device):
    assert_equals_reference(arguments(GRAPHS["random"](), **FORMS[form], device=device), "triton")


def test_hub(device):
    assert_equals_reference(arguments(hub(300), **FORMS["everything"], device=device), "triton")
