"""The fused passes, in the kernel language. ``graphattn.ops.contract`` has the formulas.

Throughout, ``e`` is the edge from source ``j`` to target ``i``, of relation ``r``. A pass walks the
nodes of one side and writes only to those nodes and their edges, so threads never meet and need no
atomics. What serves every edge, as a relation does, has a gradient for each chunk of nodes. Waiting
for the other side's rows is most of the cost: each pass gathers from one table only, which may
then stay in the cache.
A masked edge has the weight 0, and ``_times`` keeps whatever it holds out of every sum.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from graphattn.ops.cpu.compiler import kernel
from graphattn.ops.cpu.language import F64, I32, Value, count_up, exp, least, loop, unrolled, where
from graphattn.ops.cpu.plan import BY_SOURCE, BY_TARGET, LOOK_AHEAD, Side
from graphattn.ops.cpu.tables import Product, Row, Table, Tile, element, local, tiles
from graphattn.ops.dropout import HEAD_STEP, MIX_STEPS


@kernel
def softmax(t: Any) -> None:
    """By target: score each edge, and turn the scores into weights."""
    per_edge = [t.weights, t.bias, t.edge_attr, t.edge_k]
    for i in _nodes(t, BY_TARGET):
        top = _per_head(t.weights).fill(-math.inf)
        for j, e, r in _edges(t, i, nodes=[t.k], edges=per_edge):
            _score(t, i, j, e, r, score := t.weights[e])
            for h in tiles(top):
                top[h] = where(score[h] > top[h], score[h], top[h])

        share = _exponentiate(t, i, top)
        for _, e, _ in _edges(t, i):
            for h in tiles(share):
                t.weights[e][h] = _times(t, t.weights[e][h], share[h])


@kernel
def sum_values(t: Any) -> None:
    """By target: ``out[i] = skip[i] + sum of weight[e] * v[j]``."""
    for i in _nodes(t, BY_TARGET):
        _clear(i, t.edge_out)
        if t.skip:  # Its last row serves all later nodes.
            _copy(t.out[i], t.skip[least(i, t.skip_rows - 1)])
        else:
            _clear(i, t.out)
        per_edge = [t.weights, t.edge_v, t.edge_out and t.edge_attr]
        for j, e, r in _edges(t, i, nodes=[t.v], edges=per_edge):
            weight = _dropout(t, e, t.weights[e])
            _add_scaled(t, t.out[i], weight, _related(t.v[j], t.relation_value, r))
            if t.edge_v:
                _add_scaled(t, t.out[i], weight, t.edge_v[e])
            if t.edge_out:
                _add_scaled(t, t.edge_out[i], weight, t.edge_attr[e])


@kernel
def backward_values(t: Any) -> None:
    """By source: ``d_v[j] = sum of weight[e] * d_out[i]``, ``d_kept[e] = <d_out[i], v[j]>``.

    ``d_kept`` goes into ``t.d_score``.
    """
    _clear_shares(t, t.d_relation_value, t.num_relations)
    for j in _nodes(t, BY_SOURCE):
        _clear(j, t.d_v)
        for i, e, r in _edges(t, j, nodes=[t.d_out], edges=[t.weights]):
            kept = _dropout(t, e, t.weights[e])
            if t.d_v:
                _add_scaled(t, t.d_v[j], kept, _related(t.d_out[i], t.relation_value, r))
            if t.d_relation_value:
                own = t.d_relation_value[t.chunk * t.num_relations + r]
                _add_scaled(t, own, kept, Product(t.d_out[i], t.v[j]))
        # In one loop, d_v[j] and v[j] would not both stay in the registers.
        for i, e, r in _edges(t, j, edges=[t.d_score]) if t.d_score else ():
            _add_dots(t.d_score[e].fill(0), _related(t.d_out[i], t.relation_value, r), t.v[j])


@kernel
def backward_scores(t: Any) -> None:
    """By target: ``d_score = weight * (d_weight - sum of weight * d_weight)``, then ``d_q``.

    ``t.d_score`` comes in holding ``d_kept``, the gradient of the weights after dropout.
    """
    _clear_shares(t, t.d_att, 1)
    _clear_shares(t, t.d_edge_key, t.edge_attr and t.edge_attr.shape[1])
    per_edge = [t.weights, t.d_score, t.edge_attr, t.edge_v, t.d_weights]
    d_per_edge = [t.d_edge_attr, t.d_edge_k, t.d_edge_v]
    edge_k, d_edge_v = (t.edge_k, t.d_edge_v) if t.is_tied is None else (None, t.d_edge_k)
    for i in _nodes(t, BY_TARGET):
        mean = _per_head(t.weights).fill(0)
        for _, e, _ in _edges(t, i, edges=per_edge):
            d_weight = t.d_score[e]
            if t.d_edge_out:
                _add_dots(d_weight, t.d_edge_out[i], t.edge_attr[e])
            if t.edge_v:
                _add_dots(d_weight, t.d_out[i], t.edge_v[e])
            if t.seed:
                _copy(d_weight, _dropout(t, e, d_weight))
            for h in tiles(mean):
                if t.d_weights:
                    d_weight[h] += t.d_weights[e][h]
                mean[h] += _times(t, t.weights[e][h], d_weight[h])

        _clear(i, t.d_q, t.d_edge_query)
        for j, e, r in _edges(t, i, nodes=[t.k], edges=[edge_k, *d_per_edge]):
            for h in tiles(mean):
                t.d_score[e][h] = _times(t, t.weights[e][h], t.d_score[e][h] - mean[h])
            _clear(e, *d_per_edge)
            if t.att:
                _backward_additive(t, i, j, e)
            elif t.q:
                _backward_dot(t, i, j, e, r)
            if d_edge_v:
                _add_scaled(t, d_edge_v[e], _dropout(t, e, t.weights[e]), t.d_out[i])
            if t.d_edge_attr and t.d_edge_out:
                _add_scaled(t, t.d_edge_attr[e], _dropout(t, e, t.weights[e]), t.d_edge_out[i])


@kernel
def backward_keys(t: Any) -> None:
    """By source: ``d_k[j] = sum of d_content[e] * q[i]``, or its additive counterpart."""
    _clear_shares(t, t.d_relation_key, t.num_relations)
    per_edge = [t.d_score, t.edge_attr, t.edge_k] if t.att else [t.d_score]
    for j in _nodes(t, BY_SOURCE):
        _clear(j, t.d_k)
        for i, e, r in _edges(t, j, nodes=[t.q], edges=per_edge):
            d_content = _d_content(t, e)
            if t.att:
                for tile, z in _pair_sums(t, i, j, e):
                    t.d_k[j][tile] += _leak(t, z, d_content[tile] * t.att[0][tile])
            elif t.d_k:
                _add_scaled(t, t.d_k[j], d_content, _related(t.q[i], t.relation_key, r))
            if t.d_relation_key:
                own = t.d_relation_key[t.chunk * t.num_relations + r]
                _add_scaled(t, own, d_content, Product(t.q[i], t.k[j]))


# The score and its gradient


def _score(t: Any, i: Value, j: Value, e: Value, r: Any, score: Row) -> None:
    content = _per_head(score).fill(0)
    if t.att:
        for tile, z in _pair_sums(t, i, j, e):
            content[tile] += (t.att[0][tile] * _leak(t, z, z)).sum_channels()
    elif t.q:
        _add_dots(content, t.q[i], _related(t.k[j], t.relation_key, r))
        if t.edge_k:
            _add_dots(content, t.q[i], t.edge_k[e])
        if t.edge_query:
            _add_dots(content, t.edge_query[i], t.edge_attr[e])
    for h in tiles(score):
        scaled = content[h] * t.scale.to(score.dtype)
        if t.may_mask is not None:
            scaled = where(t.bias[e][h].equals(-math.inf), 0, scaled)
        score[h] = scaled + t.bias[e][h] if t.bias else scaled


def _pair_sums(t: Any, i: Value, j: Value, e: Value) -> Iterator[tuple[Tile, Value]]:
    """Each tile of ``q[i]`` plus the edge's key: what the additive score takes the leak of."""
    keys = [t.k[j], t.edge_k[e]] if t.edge_k else [t.k[j]]
    for tile in tiles(t.q[i], *keys):
        z = sum((key[tile] for key in keys), t.q[i][tile])
        if t.edge_key:
            total, whole = local(z.dtype, tile.shape), Tile(tile.shape[0], 0, 0, tile.shape)
            total[whole] = z
            for d in _features(t):
                total[whole] += t.edge_key[d][tile] * t.edge_attr[e][element(d)]
            z = total[whole]
        yield tile, z


def _features(t: Any) -> Iterator[Value | int]:
    """The edge features, in unrolled runs: LLVM takes an odd-sized vector apart at each branch."""
    return unrolled(t.edge_attr.shape[1], 16)


def _leak(t: Any, z: Value, x: Value) -> Value:
    """``x`` times the slope of ``leaky_relu`` at ``z``."""
    return where(z > 0, x, x * t.slope.to(x.dtype))


def _d_content(t: Any, e: Value) -> Row:
    d_content = _per_head(t.d_score)
    for h in tiles(d_content):
        d_content[h] = t.d_score[e][h] * t.scale.to(d_content.dtype)
    return d_content


def _backward_dot(t: Any, i: Value, j: Value, e: Value, r: Any) -> None:
    d_content = _d_content(t, e)
    if t.d_q:
        _add_scaled(t, t.d_q[i], d_content, _related(t.k[j], t.relation_key, r))
    if t.d_q and t.edge_k:
        _add_scaled(t, t.d_q[i], d_content, t.edge_k[e])
    if t.d_edge_k:
        _add_scaled(t, t.d_edge_k[e], d_content, t.q[i])
    if t.d_edge_query:
        _add_scaled(t, t.d_edge_query[i], d_content, t.edge_attr[e])
    if t.d_edge_attr and t.edge_query:
        _add_scaled(t, t.d_edge_attr[e], d_content, t.edge_query[i])


def _backward_additive(t: Any, i: Value, j: Value, e: Value) -> None:
    """``att`` and ``edge_key`` serve every edge, so each chunk sums its own share of theirs."""
    d_content = _d_content(t, e)
    for tile, z in _pair_sums(t, i, j, e):
        d_z = _leak(t, z, d_content[tile] * t.att[0][tile])
        if t.d_q:
            t.d_q[i][tile] += d_z
        if t.d_edge_k:
            _add(t.d_edge_k[e], tile, d_z)
        if t.d_att:
            t.d_att[t.chunk][tile] += _times(t, d_content[tile], _leak(t, z, z))
        for d in _features(t) if t.edge_key else ():
            if t.d_edge_key:
                feature, features = t.edge_attr[e][element(d)], t.edge_attr.shape[1]
                t.d_edge_key[t.chunk * features + d][tile] += _times(t, d_z, feature)
            if t.d_edge_attr:
                t.d_edge_attr[e][element(d)] += (
                    (d_z * t.edge_key[d][tile]).sum_heads().sum_channels()
                )


# Softmax and dropout


def _exponentiate(t: Any, i: Value, top: Row) -> Row:
    """Turn the scores of node ``i`` into ``exp(score - top)``, and return one over their sum."""
    total = local(F64, top.shape).fill(0)  # A hub's many small terms would be lost in float32.
    for h in tiles(top):
        top[h] = where(top[h].equals(-math.inf), 0, top[h])
    for _, e, _ in _edges(t, i):
        score = t.weights[e]
        for h in tiles(top):
            score[h] = exp(score[h] - top[h])
            total[h] += score[h].to(F64)
    share = _per_head(top)
    for h in tiles(top):
        share[h] = where(total[h].equals(0), 0, total[h].like(1) / total[h]).to(share.dtype)
    return share


def _dropout(t: Any, e: Value, row: Row) -> Row:
    """``row`` times the factors of ``graphattn.ops.dropout``."""
    if not t.seed:
        return row
    dropped = _per_head(row)
    for_edge = _mix((e ^ t.seed[0]).to(I32)) + t.seed[1].to(I32)
    for h in tiles(row):
        head = count_up(h.shape[0]) + (h.head.to(I32) if isinstance(h.head, Value) else h.head)
        hashed = _mix(for_edge + head * HEAD_STEP)
        dropped[h] = row[h] * where(hashed < t.threshold.to(I32), 0, t.gain.to(row.dtype))
    return dropped


def _mix(x: Value) -> Value:
    for shift, factor in MIX_STEPS:
        x = (x ^ (x >> shift)) * factor
    return x


# Walking the plan


def _nodes(t: Any, side: int) -> Iterator[Value]:
    """The chunk's nodes, on the side whose edges ``_edges`` then walks."""
    t.side = Side.of(t, side)
    return loop(t.side.chunk_start[t.chunk], t.side.chunk_start[t.chunk + 1])


def _edges(
    t: Any, node: Value, nodes: Sequence[Table | None] = (), edges: Sequence[Table | None] = ()
) -> Iterator[tuple[Value, Value, Any]]:
    """Each edge of ``node``: its other end, its number and its relation.

    The rows that a later edge will need of the tables ``nodes`` and ``edges`` are prefetched.
    """
    _, links, start, width = t.side
    for place in loop(start[node], start[node + 1]):
        link = links.after(width * place)
        for column, tables in enumerate((nodes, edges)):
            for table in filter(None, tables):
                table[link[width * LOOK_AHEAD + column]].prefetch()
        yield link[0], link[1], link[2] if width > 2 else None


# Arithmetic on rows


def _per_head(like: Row | Table) -> Row:
    return local(like.dtype, (like.shape[0], 1))


def _clear(index: Value, *tables: Table | None) -> None:
    for table in filter(None, tables):
        table[index].fill(0)


def _clear_shares(t: Any, table: Table | None, rows: Any) -> None:
    """Clear the ``rows`` in which this chunk sums a gradient."""
    for row in loop(0, rows) if table else ():
        _clear(t.chunk * rows + row, table)


def _copy(into: Row, row: Row) -> None:
    for tile in tiles(into):
        into[tile] = row[tile]


def _times(t: Any, factor: Value, x: Value) -> Value:
    """``factor * x``, which is 0 for a factor of 0 even if ``x`` is NaN.

    That slows a layer by about 8%, so it is compiled in only for a call with masked edges.
    """
    return factor * (where(factor.equals(0), 0, x) if t.may_mask is not None else x)


def _related(row: Row, table: Table | None, r: Any) -> Row | Product:
    """``row * table[r]``"""
    return Product(row, table[r]) if table else row


def _add_dots(into: Row, a: Row | Product, b: Row | Product) -> None:
    """``into[h] += <a[h], b[h]>``"""
    for tile in tiles(a, b):
        into[tile] += (a[tile] * b[tile]).sum_channels()


def _add_scaled(t: Any, into: Row, factor: Row, row: Row | Product) -> None:
    """``into[h] += factor[h] * row[h]``"""
    for tile in tiles(into, row):
        _add(into, tile, _times(t, factor[tile], row[tile]))


def _add(into: Row, tile: Tile, x: Value) -> None:
    """``into[tile] += x``. A row of one head gets the sum of all."""
    into[tile] += x.sum_heads() if into.shape[0] == 1 else x
