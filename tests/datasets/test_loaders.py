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
        ("1990,4", "1990,2", r"monthly\.csv, line 3: .*month 2 has two rows, here and in line 2"),
        ("17.2,-1.5,\n", "17", r"monthly\.csv, line 6: this row has 4 cells"),
    ],
)
def test_damaged_table_gives_its_line(tmp_path, old, new, message):
    path = write_stations(tmp_path, count=2) / "colorado_monthly.csv"
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        datasets.stations(tmp_path)


@pytest.mark.parametrize("row", ["Total,-209.1,79.0,2050", "000002,39.5,-104.5,1100"])
def test_station_that_is_not_on_the_globe_is_refused(tmp_path, row):
    path = write_stations(tmp_path, count=2) / "colorado_stations.csv"
    path.write_text(f"{path.read_text()}{row}\n")
    with pytest.raises(InputError, match=r"stations\.csv, line 4: .*not degrees"):
        datasets.stations(tmp_path)


def test_whole_numbers_may_be_written_as_floats(tmp_path):
    path = write_cora(tmp_path, papers=12) / "edges.tsv"
    path.write_text("source\ttarget\n1.100000000000000000e+01\t3.0\n1e+01\t0\n")
    assert datasets.cora(tmp_path).edge_index.tolist() == [[11, 10], [3, 0]]
    for cell in ("1.000", "1.5e+00", "1e999"):
        path.write_text(f"source\ttarget\n{cell}\t3\n")
        with pytest.raises(InputError, match=r"line 2: .*not a whole number"):
            datasets.cora(tmp_path)
