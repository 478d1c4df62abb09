import pytest

from graphattn import InputError, viz
from graphattn.sequence import masks


def matrices(figure):
    return {ax.get_title(): ax.images[0].get_array().astype(int).tolist() for ax in figure.axes}


def test_mask_has_queries_as_rows():
    drawn = matrices(viz.plot_masks(masks.causal(), length=3))
    assert drawn == {"causal()": [[1, 0, 0], [1, 1, 0], [1, 1, 1]]}


def test_mask_of_a_batch_shows_its_first_sequence():
    drawn = matrices(viz.plot_masks({"short": masks.padding([1, 2])}, length=2))
    assert drawn == {"short": [[1, 0], [1, 0]]}


def test_gallery_has_every_pattern_under_a_title_that_makes_it():
    drawn = matrices(viz.plot_masks())
    patterns = set(masks.__all__) - {"Mask", "from_dense", "from_edges"}
    assert {title.partition("(")[0] for title in drawn} == patterns
    for title in drawn.keys() - {"flagged(flags)", "groups(ids)"}:
        assert eval(title, vars(masks)).dense(32).int().tolist() == drawn[title]


@pytest.mark.parametrize(
    ("given", "length", "message"),
    [({}, 8, "0 masks"), ({"a": "causal"}, 8, "dictionary"), (None, 5000, "1,024"), (None, 0, "0")],
)
def test_gallery_refuses(given, length, message):
    with pytest.raises(InputError, match=message):
        viz.plot_masks(given, length=length)
