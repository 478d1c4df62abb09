import pytest
import torch

from graphattn import InputError, datasets
from tests.datasets.samples import write_cora, write_stations


def test_cora_is_read_from_the_environment_or_a_path(tmp_path, monkeypatch):
    folder = write_cora(tmp_path, papers=12)
    monkeypatch.setenv("GRAPHATTN_DATA", str(tmp_path))
    for data in (datasets.cora(), datasets.cora(tmp_path), datasets.cora(folder)):
        assert data.x[4].nonzero().flatten().tolist() == [1, 14]
        assert data.edge_index[:, 10].tolist() == [10, 1]
        assert data.y.tolist() == [0, 1, 2] * 4
        assert data.val_mask.nonzero().flatten().tolist() == [3, 4, 5]


def test_missing_set_says_where_to_get_it(tmp_path, monkeypatch):
    monkeypatch.delenv("GRAPHATTN_DATA", raising=False)
    with pytest.raises(InputError, match=r"GRAPHATTN_DATA is not set.*kimiyoung/planetoid"):
        datasets.cora()
    with pytest.raises(InputError, match=r"stations does not exist.*cran/fields"):
        datasets.stations(tmp_path)


RESAVED = {
    "clean": lambda text: text,
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "semicolons": lambda text: text.replace(",", ";"),
    "title and gaps": lambda text: "Colorado\n\n" + text.upper().replace("\n", "\n\n"),
}


@pytest.mark.parametrize("form", RESAVED)
def test_stations_keep_their_names_and_their_gaps(tmp_path, form):
    for path in write_stations(tmp_path, count=2).iterdir():
        path.write_bytes(RESAVED[form](path.read_text()).encode())
    data, nan = datasets.stations(tmp_path), torch.nan
    assert (data.station, data.elevation.tolist()) == (["000000", "000001"], [1000, 1050])
    assert (data.year.tolist(), data.month.tolist()) == ([1990] * 4, [1, 2, 3, 4])
    expected = torch.tensor([[nan, 15.5, nan, 17.5], [14.2, 15.2, nan, 17.2]])
    torch.testing.assert_close(data.tmax, expected, equal_nan=True)
    assert data.precipitation.isnan().all()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tmax_c", "high", r"monthly\.csv, line 1: the header must name one column 'tmax_c'"),
        ("15.5", "warm", r"monthly\.csv, line 2: tmax_c is 'warm', not a number"),
        ("15.5", "15,5", r"monthly\.csv, line 2: this row has 7 cells"),
        ("1990,4", "1990,13", r"monthly\.csv, line 3: month is '13'"),
        ("000001", "1", r"monthly\.csv, line 4: station is '1'.*leading zero"),
        ("1990,4", "1990,2", r"has two rows"),
        ("17.2,-1.5,\n", "17", r"monthly\.csv, line 6: this row has 4 cells"),
    ],
)
def test_damaged_table_gives_its_line(tmp_path, old, new, message):
    path = write_stations(tmp_path, count=2) / "colorado_monthly.csv"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        datasets.stations(tmp_path)
