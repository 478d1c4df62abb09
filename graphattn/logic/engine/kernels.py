"""Loops over the hash tables of ``store.py``.

They wait on memory more than on anything else. So each works on a batch in passes whose reads do
not depend on one another, and the processor has many of them under way at once.
"""

import numpy as np

from graphattn.jit import jit

END = -1  # No fact, no entry.

OLDER = 0  # In a record and in an entry: the next one in the same bucket.
PREDICATE = 1  # A record goes on with the fact itself.
FACT, HASH = 1, 2  # The rest of an entry.

NARROW = 3  # The least width, a triple's. Loops of a fixed length are unrolled.

_index = np.uint32  # An index that cannot be negative needs no test for that.
_SEED = 0x2545F491
_BLOCK = 256  # Few enough look-ups for all that they touch to stay in the cache.
_TINY = 1e-300  # A long proof must not underflow to "false".
_BETTER = 1 + 1e-12  # One product in another order is no better proof.


@jit
def hashes(rows: np.ndarray, first: int, width: int) -> np.ndarray:
    """31 bits from ``width`` columns of each row."""
    result = np.empty(len(rows), np.int32)
    for row in range(len(rows)):
        hashed = _SEED
        if width == NARROW:
            for column in range(NARROW):
                hashed = _mixed(hashed, rows[row, first + column])
        else:
            for column in range(width):
                hashed = _mixed(hashed, rows[row, first + column])
        result[row] = hashed
    return result


@jit
def _mixed(hashed: int, value: int) -> int:
    """No step overflows, compiled or not."""
    product = (hashed + int(np.int64(value))) * 0x5BD1E995
    return (product ^ (product >> 31)) & 0x7FFFFFFF


@jit
def link(items: np.ndarray, first: int, hashed: np.ndarray, buckets: np.ndarray) -> None:
    """Put the records or entries from ``first`` on at the front of their buckets."""
    for i in range(len(hashed)):
        slot = _index(hashed[i] & (len(buckets) - 1))
        items[first + i, OLDER] = buckets[slot]
        buckets[slot] = first + i


@jit
def _fetch(records: np.ndarray, buckets: np.ndarray, hashed: np.ndarray, out: np.ndarray) -> None:
    """Read each bucket and its first record, only to bring them into the cache."""
    for i in range(len(hashed)):
        out[i] = buckets[_index(hashed[i] & (len(buckets) - 1))]
    for i in range(len(hashed)):
        out[i] = records[max(out[i], 0), OLDER]


@jit
def find(records: np.ndarray, buckets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each row, the newest record that equals its first columns, or END."""
    width = records.shape[1] - PREDICATE
    hashed = hashes(rows, 0, width)
    facts = np.empty(len(rows), np.int32)
    for start in range(0, len(rows), _BLOCK):
        _fetch(records, buckets, hashed[start : start + _BLOCK], facts[start:])
        for row in range(start, min(start + _BLOCK, len(rows))):
            fact, column = buckets[hashed[row] & (len(buckets) - 1)], 0
            while fact != END and column < width:
                if records[fact, PREDICATE + column] == rows[row, column]:
                    column += 1
                else:
                    fact, column = records[fact, OLDER], 0
            facts[row] = fact
    return facts


@jit
def insert(
    rows: np.ndarray,
    truths: np.ndarray,
    records: np.ndarray,
    truth: np.ndarray,
    buckets: np.ndarray,
    size: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Append each row that is new or truer than before. Returns their numbers and premises."""
    width = records.shape[1] - PREDICATE
    hashed = hashes(rows, 0, width)
    taken = np.empty(len(rows), np.int64)
    scratch = np.empty(_BLOCK, np.int32)
    count = 0
    for start in range(0, len(rows), _BLOCK):
        _fetch(records, buckets, hashed[start : start + _BLOCK], scratch)
        for each in range(start, min(start + _BLOCK, len(rows))):
            row = _index(each)
            slot = _index(hashed[row] & (len(buckets) - 1))
            known = buckets[slot]
            while known != END:
                differs = 0
                for column in range(NARROW):
                    differs |= records[_index(known), PREDICATE + column] ^ rows[row, column]
                column = NARROW
                while not differs and column < width:
                    differs = records[known, PREDICATE + column] ^ rows[row, column]
                    column += 1
                if not differs:
                    break
                known = records[_index(known), OLDER]
            if known != END:
                if truths[row] <= truth[known] * _BETTER:
                    continue
                truth[known] = -truth[known]
            fact = _index(size + count)
            records[fact, OLDER] = buckets[slot]
            for column in range(NARROW):
                records[fact, PREDICATE + column] = rows[row, column]
            for column in range(width - 1, NARROW - 1, -1):  # Forwards, it is a slow vector loop.
                records[fact, PREDICATE + column] = rows[row, column]
            truth[fact] = truths[row]
            buckets[slot] = fact
            taken[_index(count)] = row
            count += 1
    premises = np.empty((count, rows.shape[1] - width), np.int32)
    for column in range(premises.shape[1]):
        for i in range(count):
            premises[i, column] = rows[_index(taken[i]), width + column]
    return taken[:count], premises


@jit
def chains(buckets: np.ndarray, hashed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose bucket is not empty, and the first entry of each."""
    cursors, rows, count = np.empty_like(hashed), np.empty(len(hashed), np.int64), 0
    for row in range(len(hashed)):
        cursors[row] = buckets[_index(hashed[row] & (len(buckets) - 1))]
    for row in range(len(hashed)):
        cursor = cursors[row]
        rows[_index(count)], cursors[_index(count)] = row, cursor
        count += cursor != END
    return rows[:count], cursors[:count]


@jit
def search(
    entries: np.ndarray,
    hashed: np.ndarray,
    cursors: np.ndarray,
    rows: np.ndarray,
    low: int,
    high: int,
    pairs: np.ndarray,
) -> tuple[int, int]:
    """Walk from each of ``cursors`` along its chain, all in step, while ``pairs`` has room.

    A pair is one of ``rows`` and a fact in ``range(low, high)`` that has the row's hash. Returns
    the number of pairs, and of the rows and cursors that are left, which are moved to the front.
    """
    found, count = 0, len(rows)
    facts = np.empty(count, np.int32)
    fits = np.empty(count, np.bool_)
    while count and found + count <= pairs.shape[1]:
        for i in range(count):
            entry = _index(cursors[i])
            fact = facts[i] = entries[entry, FACT]
            fits[i] = (
                (entries[entry, HASH] == hashed[_index(rows[i])]) & (fact >= low) & (fact < high)
            )
            cursors[i] = entries[entry, OLDER]
        left = 0
        for i in range(count):  # Writing always and counting sometimes needs no branch.
            row, cursor, fact, fit = rows[i], cursors[i], facts[i], fits[i]
            pairs[0, _index(found)], pairs[1, _index(found)] = row, fact
            rows[_index(left)], cursors[_index(left)] = row, cursor
            found += fit
            left += (cursor != END) & (fact >= low)
        count = left
    return found, count


@jit
def conjoined(
    so_far: np.ndarray, truth: np.ndarray, facts: np.ndarray, weakest: bool
) -> np.ndarray:
    """The product or the minimum of ``so_far`` and ``truth[facts]``; 0 unless that is positive."""
    result = np.empty(len(facts))
    for i in range(len(facts)):
        part = truth[_index(facts[i])]
        both = min(so_far[i], part) if weakest else max(so_far[i] * part, _TINY)
        result[i] = both if part > 0 else 0.0
    return result


@jit
def groups(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row that equal rows share, and the first row of each number."""
    width = rows.shape[1]
    hashed = hashes(rows, 0, width)
    size = 2
    while size < 2 * len(rows):
        size *= 2
    slots = np.full(size, END, np.int32)
    group = np.empty(len(rows), np.int64)
    first = np.empty(len(rows), np.int64)
    count = 0
    for row in range(len(rows)):
        slot, column = hashed[row] & (size - 1), 0
        while slots[slot] != END and column < width:
            if rows[first[slots[slot]], column] == rows[row, column]:
                column += 1
            else:
                slot, column = (slot + 1) & (size - 1), 0
        if slots[slot] == END:
            slots[slot], first[count] = count, row
            count += 1
        group[row] = slots[slot]
    return group, first[:count]


@jit
def truest(rows: np.ndarray, group: np.ndarray, truth: np.ndarray, count: int) -> np.ndarray:
    """For each of ``count`` groups, the first of its truest ``rows``, or END."""
    best = np.full(count, END, np.int64)
    for row in rows:
        if best[group[row]] == END or truth[row] > truth[best[group[row]]]:
            best[group[row]] = row
    return best


@jit
def columns(records: np.ndarray, facts: np.ndarray, arity: int) -> np.ndarray:
    """``[arity, len(facts)]``: the facts' terms."""
    result = np.empty((arity, len(facts)), np.int32)
    if arity == 2:  # One pass reads each record once.
        for i in range(len(facts)):
            for column in range(2):
                result[column, i] = records[_index(facts[i]), PREDICATE + 1 + column]
        return result
    for column in range(arity):
        for i in range(len(facts)):
            result[column, i] = records[_index(facts[i]), PREDICATE + 1 + column]
    return result
