"""The migration of format 2, whose mixer had one table with unnamed columns.

Its calibrator took a fixed share of every graph to be missing. The model fits a new one when it is
first asked.
"""

from typing import Any

from graphattn.storage.archive import Arrays

_FEATURES = (
    *("attention", "attention, levelled", "embeddings", "embeddings, levelled"),
    *("best rule", "root of best rule", "next rules", "all rules", "truth", "certainty"),
)


def migrated(settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    tables = zip(("weights", "embedded_weights"), arrays.pop("mixer.weights"), strict=True)
    for kind, table in tables if len(arrays["trained_on"]) else ():
        arrays |= {f"{kind}.{n}": column for n, column in zip(_FEATURES, table.T, strict=True)}
    arrays = {key: each for key, each in arrays.items() if not key.startswith("calibrator.")}
    return settings | {"min_truth": 0.5}, arrays
