"""The loops of the join engine. ``store.py`` describes the arrays that they work on."""

import numpy as np

from graphattn.jit import jit

END = -1  # No fact, no entry, no rule.
FRESH = -2  # A cursor that has not been opened.

# A record's columns. From PREDICATE on, it is the fact itself.
SAME_BUCKET, SAME_PREDICATE, RULE, PREMISES, PREDICATE = range(5)
# An index entry's columns.
ENTRY_FACT, ENTRY_INDEX, ENTRY_NEXT, ENTRY_HASH = range(4)
# A step's columns. SOURCE is an index or an operator; RESULT is the register for the fact found.
KIND, SOURCE, AGE, RESULT = range(4)
SCAN, INDEXED, LOOKUP, ABSENT, COMPARE = range(5)
ANY_AGE, OLD, NEW = range(3)
# What a step does with a column: looks it up, reads it, checks it against what it has just read.
KEY, READ, CHECK = range(3)
# In the order of `syntax.OPERATORS`.
SAME, DIFFERENT, LESS, AT_MOST, GREATER, AT_LEAST, EQUAL, UNEQUAL = range(8)

Arrays = tuple[np.ndarray, ...]

_WORK_AT_ONCE = 5_000_000  # So that Ctrl-C is noticed.
_TINY = 1e-300  # A long proof must not underflow to "false".
_BETTER = 1 + 1e-12  # One product in another order is no better proof.


@jit
def _hash(rows: np.ndarray, row: int, start: int, width: int) -> int:
    """31 bits; no step overflows 63, so the loop also runs uncompiled."""
    mixed = 0x2545F491
    for column in range(start, start + width):
        mixed = (mixed + int(np.int64(rows[row, column]))) * 0x5BD1E995
        mixed = (mixed ^ (mixed >> 31)) & 0x7FFFFFFF
    return mixed


@jit
def _find(records: np.ndarray, fact: int, rows: np.ndarray, row: int) -> int:
    """The first record from ``fact`` on in its bucket that equals ``rows[row]``, or END."""
    width = records.shape[1] - PREDICATE
    while fact != END:
        column = 0
        while column < width and records[fact, PREDICATE + column] == rows[row, column]:
            column += 1
        if column == width:
            break
        fact = records[fact, SAME_BUCKET]
    return fact


@jit
def find_all(records: np.ndarray, buckets: np.ndarray, rows: np.ndarray) -> np.ndarray:
    facts = np.empty(len(rows), np.int32)
    for row in range(len(rows)):
        slot = _hash(rows, row, 0, rows.shape[1]) & (len(buckets) - 1)
        facts[row] = _find(records, buckets[slot], rows, row)
    return facts


@jit
def insert(
    rows: np.ndarray,
    truths: np.ndarray,
    rule: int,
    records: np.ndarray,
    truth: np.ndarray,
    buckets: np.ndarray,
    newest: np.ndarray,
    premises: np.ndarray,
    size: int,
    used: int,
) -> tuple[int, int]:
    """Append each row that is new or truer than before. A row is a fact, then its premises."""
    width = records.shape[1] - PREDICATE
    slots = np.empty(len(rows), np.int64)
    for row in range(len(rows)):
        slots[row] = _hash(rows, row, 0, width) & (len(buckets) - 1)
    for row in range(len(rows)):
        known = _find(records, buckets[slots[row]], rows, row)
        if known != END:
            if truths[row] <= truth[known] * _BETTER:
                continue
            truth[known] = -truth[known]
        records[size, SAME_BUCKET] = buckets[slots[row]]
        records[size, SAME_PREDICATE] = newest[rows[row, 0]]
        records[size, RULE] = rule
        records[size, PREMISES] = used
        for column in range(width):
            records[size, PREDICATE + column] = rows[row, column]
        for column in range(width, rows.shape[1]):
            premises[used] = rows[row, column]
            used += 1
        truth[size] = truths[row]
        buckets[slots[row]] = size
        newest[rows[row, 0]] = size
        size += 1
    return size, used


@jit
def rehash(records: np.ndarray, size: int, buckets: np.ndarray) -> None:
    width = records.shape[1] - PREDICATE
    for fact in range(size):
        slot = _hash(records, fact, PREDICATE, width) & (len(buckets) - 1)
        records[fact, SAME_BUCKET] = buckets[slot]
        buckets[slot] = fact


@jit
def facts_since(records: np.ndarray, fact: int, first: int, out: np.ndarray) -> int:
    """Fill ``out`` with ``fact`` and its predicate's older facts down to ``first``; count them."""
    count = 0
    while fact >= first:
        out[count] = fact
        count += 1
        fact = records[fact, SAME_PREDICATE]
    return count


@jit
def describe_entries(
    records: np.ndarray, facts: np.ndarray, index: int, is_key: np.ndarray, entries: np.ndarray
) -> None:
    key = np.zeros((1, len(is_key)), np.int32)
    for entry in range(len(facts)):
        for column in range(len(is_key)):
            key[0, column] = records[facts[entry], PREDICATE + column] * is_key[column]
        key[0, 0] = index
        entries[entry, ENTRY_FACT] = facts[entry]
        entries[entry, ENTRY_INDEX] = index
        entries[entry, ENTRY_HASH] = _hash(key, 0, 0, len(is_key))


@jit
def link_entries(entries: np.ndarray, start: int, stop: int, buckets: np.ndarray) -> None:
    for entry in range(start, stop):
        slot = entries[entry, ENTRY_HASH] & (len(buckets) - 1)
        entries[entry, ENTRY_NEXT] = buckets[slot]
        buckets[slot] = entry


@jit
def _holds(operator: int, left: int, right: int, order: np.ndarray) -> bool:
    """``order[term]`` is a kind and a rank. Terms of two kinds are unequal, and in no order."""
    if operator in (SAME, DIFFERENT):
        return (left == right) == (operator == SAME)
    if order[left, 0] != order[right, 0]:
        return operator == UNEQUAL
    if order[left, 1] < order[right, 1]:
        return operator in (LESS, AT_MOST, UNEQUAL)
    if order[left, 1] > order[right, 1]:
        return operator in (GREATER, AT_LEAST, UNEQUAL)
    return operator in (AT_MOST, AT_LEAST, EQUAL)


@jit
def join(
    plan: Arrays,
    facts: Arrays,
    indexes: Arrays,
    progress: Arrays,
    depth: int,
    first_new: int,
    stop: int,
    weakest: bool,
) -> tuple[int, int, int]:
    """Nested loops over a plan's steps, as one loop that pauses when ``rows`` is full.

    Facts before ``first_new`` are old, and those from ``stop`` on are not seen. A match's truth is
    the product of its parts, or with ``weakest`` their minimum. Returns the number of matches,
    the work done, and the depth to go on from: -1 when there is nothing left.
    """
    steps, operands, uses, outputs, registers = plan
    records, truth, buckets, newest = facts
    entries, entry_buckets, order = indexes
    cursors, partial, rows, truths = progress
    width = records.shape[1] - PREDICATE
    key = np.zeros((1, width), np.int32)
    found = work = 0
    while depth >= 0 and found < len(rows) and work < _WORK_AT_ONCE:
        work += 1
        if depth == len(steps):
            for column in range(len(outputs)):
                rows[found, column] = registers[outputs[column]]
            truths[found] = partial[depth]
            found += 1
            depth -= 1
            continue

        kind, cursor = steps[depth, KIND], cursors[depth]
        if cursor == FRESH and kind != COMPARE:
            for column in range(width):
                is_key = uses[depth, column] == KEY
                key[0, column] = registers[operands[depth, column]] if is_key else 0
            if kind == SCAN:
                cursor = newest[key[0, 0]]
            elif kind == INDEXED:
                key[0, 0] = steps[depth, SOURCE]
                cursor = entry_buckets[_hash(key, 0, 0, width) & (len(entry_buckets) - 1)]
            else:
                cursor = _find(
                    records, buckets[_hash(key, 0, 0, width) & (len(buckets) - 1)], key, 0
                )

        fact, factor = END, 0.0
        if kind == COMPARE:
            left, right = registers[operands[depth, 0]], registers[operands[depth, 1]]
            if cursor == FRESH and _holds(steps[depth, SOURCE], left, right, order):
                factor = 1.0
            cursor = END
        elif kind == ABSENT:
            if cursors[depth] == FRESH:
                fact, factor = cursor, 1.0 if cursor == END else 1.0 - truth[cursor]
            cursor = END
        else:
            low = first_new if steps[depth, AGE] == NEW else 0
            high = first_new if steps[depth, AGE] == OLD else stop
            while cursor != END and factor <= 0:  # Newest first, so `low` ends the search.
                work += 1
                if kind == INDEXED:
                    fact, index = entries[cursor, ENTRY_FACT], entries[cursor, ENTRY_INDEX]
                    cursor = entries[cursor, ENTRY_NEXT]
                    if index != steps[depth, SOURCE]:
                        continue
                else:
                    fact = cursor
                    cursor = records[fact, SAME_PREDICATE] if kind == SCAN else END
                if fact < low:
                    cursor = END
                elif fact < high:
                    factor = truth[fact]
                    for column in range(1, width):
                        value = records[fact, PREDICATE + column]
                        if uses[depth, column] == READ:
                            registers[operands[depth, column]] = value
                        elif registers[operands[depth, column]] != value:
                            factor = 0.0

        if factor > 0:
            cursors[depth] = cursor
            registers[steps[depth, RESULT]] = fact
            so_far = partial[depth]
            depth += 1
            partial[depth] = min(so_far, factor) if weakest else max(so_far * factor, _TINY)
            cursors[depth] = FRESH
        else:
            depth -= 1
    return found, work, depth
