"""Where the data sets are."""

import os
from pathlib import Path

from graphattn.errors import InputError

PathLike = str | os.PathLike[str]

# By the first parts of a set's path.
_HOMES = {
    "cora": "github.com/kimiyoung/planetoid",
    "stations": "github.com/cran/fields (COmonthlyMet)",
    "genes": "github.com/EGiunchiglia/C-HMCNN",
    "molecules/zinc": "github.com/wengong-jin/icml18-jtnn",
    "molecules": "github.com/deepchem/deepchem",
    "kg/family": "github.com/LARS-research/RED-GNN",
    "kg/WN18RR_v1": "github.com/kkteru/grail",
    "kg/fb237_v1": "github.com/kkteru/grail",
    "kg": "github.com/TimDettmers/ConvE",
    "rdf/aifb": "github.com/pbloem/gated-rgcn",
    "rdf/schemaorg": "github.com/schemaorg/schemaorg",
    "rdf/pizza": "github.com/owlcs/pizza-ontology",
}


def bundled(name: str) -> Path:
    """The folder of a set that comes with the package, in a wheel or in a checkout."""
    here = Path(__file__).parent
    in_wheel = here / "bundled"
    return (in_wheel if in_wheel.is_dir() else here.parents[1] / "datasets") / name


def external(name: str, root: PathLike | None = None) -> Path:
    """The path of a larger set, such as ``"rdf/aifb"``. Nothing is ever downloaded.

    ``root`` is the folder of all sets, or that of this one. It defaults to ``GRAPHATTN_DATA``.
    """
    root = root or os.environ.get("GRAPHATTN_DATA")
    if not root:
        problem = "GRAPHATTN_DATA is not set"
    else:
        folder = Path(root).expanduser()
        if (folder / name).exists():
            return folder / name
        if folder.exists() and folder.resolve().name == Path(name).name:
            return folder
        problem = f"{folder / name} does not exist"
    home = next((home for start, home in _HOMES.items() if name.startswith(start)), "its makers")
    raise InputError(
        f"The data set {name!r} was not found: {problem}. Get it from {home}, lay it out as "
        "docs/datasets.md shows, and set GRAPHATTN_DATA to the folder of all sets."
    )
