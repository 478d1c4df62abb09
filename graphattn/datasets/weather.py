"""Colorado weather stations: ``COmonthlyMet`` of the R package fields (Nychka et al.)."""

import torch
from torch_geometric.data import Data

from graphattn.datasets import columns
from graphattn.datasets.location import PathLike, external

_READINGS = {"tmax": "tmax_c", "tmin": "tmin_c", "precipitation": "precipitation"}


def stations(root: PathLike | None = None) -> Data:
    """``N`` stations over ``T`` consecutive months, with no edges.

    The fields are ``station`` (``N`` names), ``pos`` (``[N, 2]``, longitude and latitude),
    ``elevation`` (``[N]``, metres), ``year`` and ``month`` (``[T]``), and the ``[N, T]`` readings
    ``tmax``, ``tmin`` (monthly means, °C) and ``precipitation``. A missing reading is NaN.
    ``root`` defaults to ``GRAPHATTN_DATA``.
    """
    folder = external("stations", root)
    listing, monthly = folder / "colorado_stations.csv", folder / "colorado_monthly.csv"
    place = {"lon": columns.degrees(180), "lat": columns.degrees(90), "elevation_m": columns.number}
    sites = list(columns.read_columns(listing, {"station": str, **place}, key_columns=1))
    names = [site[0] for site in sites]
    node_of = {name: node for node, name in enumerate(names)}

    expected = f"a station of {listing.name} (a spreadsheet may have dropped its leading zero)"
    parsers = {
        "station": columns.one_of({name: name for name in names}, expected),
        "year": columns.whole_number(1700, 2200),
        "month": columns.whole_number(1, 12),
        **dict.fromkeys(_READINGS.values(), columns.number_or_missing),
    }
    rows = list(columns.read_columns(monthly, parsers, key_columns=3))

    nodes = torch.tensor([node_of[row[0]] for row in rows])
    times = torch.tensor([12 * row[1] + row[2] - 1 for row in rows])
    span = torch.arange(int(times.min()), int(times.max()) + 1)
    readings = torch.full((len(_READINGS), len(names), len(span)), torch.nan)
    readings[:, nodes, times - span[0]] = torch.tensor([row[3:] for row in rows]).t()
    places = torch.tensor([site[1:] for site in sites])
    return Data(
        station=names,
        pos=places[:, :2].contiguous(),
        elevation=places[:, 2].contiguous(),
        year=span // 12,
        month=span % 12 + 1,
        num_nodes=len(names),
        **dict(zip(_READINGS, readings, strict=True)),
    )
