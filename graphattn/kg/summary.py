"""What a graph holds, in counts."""

import numpy as np

from graphattn import render
from graphattn.kg.iris import is_blank
from graphattn.kg.names import Names
from graphattn.kg.truths import MIN_TRUTH
from graphattn.kg.view import GraphView

_SHOWN = 10


def summary(kg: GraphView) -> render.Result:
    triples, attributes = kg.triple_array, kg.attribute_array
    classes = triples[(triples[:, 1] == kg.type_relation) & (kg.triple_truth_array >= MIN_TRUTH), 2]
    totals = dict(entities=len(kg.entities), relations=len(kg.relations), triples=len(triples))
    totals |= dict(attributes=len(attributes), properties=len(kg.properties))
    totals |= dict(classes=len(np.unique(classes)), blank_nodes=sum(map(is_blank, kg.entities)))
    sections = [
        _commonest("triples", "relation", kg.relations, triples[:, 1]),
        _commonest("attributes", "property", kg.properties, attributes[:, 1]),
        _commonest("instances", "class", kg.entities, classes),
    ]
    weak, false = int((kg.triple_truth_array < 1).sum()), len(kg.false_triples)
    note = f"{weak:,} of them weak, and {false:,} more known to be false" if weak or false else ""
    return render.Result(
        [render.counts(totals, triples=note), *sections], totals | {"prefixes": kg.prefixes}
    )


def _commonest(what: str, kind: str, names: Names, ids: np.ndarray) -> render.Result:
    counts = np.bincount(ids).tolist()
    order = sorted(np.flatnonzero(counts).tolist(), key=counts.__getitem__, reverse=True)
    rows = [(counts[i], render.caption(names.short(i), names.label(i))) for i in order[:_SHOWN]]
    table = render.Table({what: "{:>12,}", kind: "{}"}, rows, len(order))
    data = {f"{kind}_counts": {names[i]: counts[i] for i in order}}
    return render.Result([table], data, title=f"{what} by {kind}")
