import io
import json
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

import pytest

from graphattn.cli import main
from graphattn.cli.demo import _page_path
from graphattn.datasets.location import bundled
from graphattn.demo import speed, terrain
from tests.released.json_keys import keys, recorded
from tests.viz.pages import chromium, opened


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    with chdir(tmp_path_factory.mktemp("demo")), redirect_stdout(io.StringIO()) as printed:
        assert main(["demo", "--quick", "--json"]) == 0
        assert list(Path().iterdir()) == [Path("graphattn-demo.html")]
    return json.loads(printed.getvalue())


def test_demo_learns_the_terrain_and_reports_its_timing(result):
    errors, seconds = result["rmse"], result["seconds"]
    assert errors["with_biases"] < errors["without_biases"] < 0.7 * errors["mean_of_surveyed"]
    assert result["speedup"] == pytest.approx(seconds["pyg"] / seconds["graphattn"])
    assert (set(seconds), result["edges"]) == ({"graphattn", "pyg"}, 40_000)


def test_json_keys_are_the_recorded_ones(result):
    assert keys(result, "demo") == {key for key in recorded() if key.startswith("demo.")}


def test_progress_in_a_log_is_plain_lines(capsys):
    speed.time_layers(10, 20, rounds=1)
    assert capsys.readouterr().err == "timing: step 1 of 2\ntiming: step 2 of 2\n"


def test_demo_suggests_held_out_facts_from_facts_that_were_not(result):
    train, valid, test = (
        set((bundled("umls") / f"{part}.txt").read_text().splitlines())
        for part in ("train", "valid", "test")
    )
    why = result["prediction"]
    suggested = ["\t".join(list(each.values())[:3]) for each in result["suggestions"]]
    assert "\t".join(why["triple"]) == suggested[0]
    assert len({*suggested} & (valid | test)) > 50
    assert not why["known"]
    assert set() < {"\t".join(triple) for triple in why["triples"]} <= train
    assert result["umls"]["queries"] == 2 * len(test)
    assert result["umls"]["mrr"] > 0.3  # Chance earns about 0.05.


def test_demo_answers_a_question_of_two_hops_with_a_held_out_fact(result):
    held_out = "".join((bundled("umls") / f"{part}.txt").read_text() for part in ("valid", "test"))
    certain, likeliest, *_ = result["answers"]
    assert (certain["probability"], certain["predicted"]) == (1, [])
    (triple,) = likeliest["predicted"]
    assert "{head}\t{relation}\t{tail}".format(**triple) in held_out.splitlines()


@pytest.mark.parametrize("width", [360, 1100])
def test_demo_page_shows_the_results_and_its_pictures(result, width):
    with chromium() as browser, opened(browser, Path(result["html"]), width) as page:
        text = page.inner_text("main")
        assert f"{result['rmse']['with_biases']:.1f} m" in text
        assert f"{result['umls']['mrr']:.3f}" in text
        assert result["prediction"]["rules"][0]["rule"] in text
        assert f"X = {result['answers'][1]['bindings']['X']}" in text
        assert "McCray 2003" in text
        loaded = "all => all.filter(image => image.naturalWidth > 300).length"
        assert page.eval_on_selector_all("img", loaded) == 4


def test_surveyed_points_lie_where_the_map_has_their_elevation():
    data, ground = terrain.survey(0), terrain.ground()
    (rows, columns), (_, east, _, north) = ground["terrain"].shape, ground["extent"]
    column, row = data.pos[:, 0] / east * columns, (1 - data.pos[:, 1] / north) * rows
    assert ground["terrain"][row.long(), column.long()].equal(data.elevation)


@pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs a folder that root cannot write")
def test_page_goes_to_a_temporary_folder_if_this_one_is_read_only(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir("/proc")
    assert _page_path(None).parent.parent == tmp_path
