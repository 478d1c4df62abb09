"""Knowledge compilation: a node of a ground program as a decision diagram over the choices.

PySDD does the Boolean algebra, on a right-linear vtree. Each choice takes a few adjacent variables,
which spell its outcome in binary. Read back a choice at a time, a diagram is a sum of products::

    P(diagram) = sum over the outcomes of its first choice of P(outcome) * P(what then remains)

No probability is divided by another, so outcomes of 0 or 1 have exact values and gradients.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from heapq import heappop, heappush

from pysdd.sdd import SddManager, SddNode, Vtree

from graphattn.logic.probability.cone import Cone
from graphattn.logic.probability.ground import FALSE, NO, TRUE, Ground

MAX_VARIABLES = 4000  # PySDD recurses on the C stack, once for each.
# A step is an element that PySDD makes. Work in Python takes about as long as so many steps.
STEPS_PER_CALL, _STEPS_PER_NODE = 3, 20
# An operation cannot be stopped halfway, and may grow with the product of its operands' sizes.
_MAX_PRODUCT = 20_000_000
_MAX_GARBAGE = 1_000_000

_Rule = tuple[int, int, list[int]]  # A head, an outcome and parts.


class TooCostly(Exception):
    """The steps or the variables have run out."""


class Order(Enum):
    """Of the choices, on which a diagram's size depends most.

    Each new choice goes on top of the earlier ones, so that the diagram of an effect can point to
    that of its cause, except with ``CAUSES_FIRST``.
    """

    DEPTH_FIRST = auto()  # Keeps the choices of one proof together.
    BY_LEVEL = auto()  # Keeps those of one moment together, as in a Markov chain.
    CAUSES_FIRST = auto()  # By level too.


class Diagrams:
    """Compiles node after node into one shared circuit, whose first nodes are TRUE and FALSE.

    Attributes:
        edges: (node, outcome, child) after one another, with children before their parents.
        steps: the work so far.
        hopeless: components that were too costly. What needs them is given up at once.
    """

    def __init__(self, ground: Ground, cone: Cone) -> None:
        self.edges = array("q")
        self.steps = 0
        self.hopeless: set[int] = set()
        self._ground, self._cone = ground, cone
        self._distinct: dict[tuple[tuple[int, int], ...], int] = {}
        self._num_variables = min(len(ground.choice) + 1, MAX_VARIABLES)
        self._new_manager()
        self.restart()

    @property
    def num_nodes(self) -> int:
        return FALSE + 1 + len(self._distinct)

    def _new_manager(self) -> None:
        vtree = Vtree(var_count=self._num_variables, vtree_type="right")
        self._manager = SddManager.from_vtree(vtree)
        self._true, self._false = self._manager.true(), self._manager.false()
        self._size = 0

    def restart(self, order: Order = Order.DEPTH_FIRST) -> None:
        """Forget the places of the choices."""
        if self._size > _MAX_GARBAGE:
            self._new_manager()
        self._order = order
        self._formulas: dict[int, SddNode] = {}
        self._variables: dict[int, range] = {}  # For each choice.
        self._choice_at: dict[int, int] = {}  # For each variable.
        self._nodes = {self._true.id: TRUE, self._false.id: FALSE}

    @property
    def is_fresh(self) -> bool:
        return not self._variables

    def compile(self, root: int, max_steps: int) -> int:
        """The circuit's node for ``root``. It builds on all that was compiled since ``restart``."""
        self._last_step = self.steps + max_steps
        for node in [root] if self._order is Order.DEPTH_FIRST else self._by_level(root):
            pending = [] if node in self._formulas else [self._define(node)]
            while pending:
                if (needed := next(pending[-1], None)) is None:
                    pending.pop()
                else:
                    pending.append(self._define(needed))
        return self._read_back(self._formulas[root])

    def _by_level(self, root: int) -> list[int]:
        """What the root still needs, but for the nodes that need nothing. Those wait for a use."""
        level, found, seen = self._cone.level, [root], {root}
        for node in found:
            for needed in (max(part, ~part) for _, parts in self._rules(node) for part in parts):
                if needed not in seen and needed not in self._formulas and level[needed]:
                    seen.add(needed)
                    found.append(needed)
        return sorted(found, key=level.__getitem__)

    def _spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > self._last_step:
            raise TooCostly

    def _apply(self, one: SddNode, other: SddNode, *, conjoin: bool) -> SddNode:
        if self._size**2 > _MAX_PRODUCT and not (one.is_literal() or other.is_literal()):
            sizes = one.size(), other.size()
            self._spend(sum(sizes) // 16)
            if sizes[0] * sizes[1] > _MAX_PRODUCT:
                raise TooCostly
        result = one.conjoin(other) if conjoin else one.disjoin(other)
        before, self._size = self._size, self._manager.size()
        self._spend(STEPS_PER_CALL + self._size - before)
        return result

    def _all(self, formulas: list[SddNode], *, conjoin: bool) -> SddNode:
        """In pairs, which is cheap in either order of the choices."""
        while len(formulas) > 1:
            pairs = zip(formulas[::2], formulas[1::2], strict=False)
            odd = formulas[-1:] * (len(formulas) % 2)
            formulas = [self._apply(a, b, conjoin=conjoin) for a, b in pairs] + odd
        return formulas[0] if formulas else self._true if conjoin else self._false

    def _rules(self, node: int) -> Iterator[tuple[int, list[int]]]:
        """Each rule's outcome and parts, the deepest first."""
        ground, level = self._ground, self._cone.level
        first, stop = ground.first_rule[node : node + 2].tolist()
        self._spend(_STEPS_PER_NODE + STEPS_PER_CALL * (stop - first))
        bounds = ground.first_part[first : stop + 1].tolist()
        for rule, outcome in enumerate(ground.outcome[first:stop].tolist()):
            parts = ground.parts[bounds[rule] : bounds[rule + 1]].tolist()
            yield outcome, sorted(parts, key=lambda part: -level[max(part, ~part)])

    def _define(self, node: int) -> Iterator[int]:
        """Find the formulas of a node's component. Yields each node that must be defined first."""
        cone, formulas = self._cone, self._formulas
        if (own := int(cone.component[node])) in self.hopeless:
            raise TooCostly
        members = cone.order[cone.bounds[own] : cone.bounds[own + 1]].tolist()
        proofs: dict[int, list[SddNode]] = {member: [] for member in members}
        rules = [(member, *rule) for member in members for rule in self._rules(member)]
        recursive = []
        for head, outcome, parts in _from_the_sources(rules) if cone.cyclic[node] else rules:
            known = []
            for part in (part for part in parts if part not in proofs):
                if (needed := max(part, ~part)) not in formulas:
                    yield needed
                known.append(formulas[needed] if part >= 0 else formulas[needed].negate())
            known += [] if outcome == NO else [self._outcome(outcome)]
            if inside := [part for part in parts if part in proofs]:
                recursive.append((head, self._all(known, conjoin=True), inside))
            else:
                proofs[head].append(self._all(known, conjoin=True))
        found = {member: self._all(each, conjoin=False) for member, each in proofs.items()}
        self._saturate(found, recursive)
        formulas.update(found)

    def _saturate(
        self, found: dict[int, SddNode], rules: list[tuple[int, SddNode, list[int]]]
    ) -> None:
        """The least fixpoint, in every world at once.

        The first rules come to rest before a later one is tried. On the way there are then only
        the fixpoints of smaller programs, whose diagrams are small too.
        """
        readers = defaultdict(list)
        for number, (_, _, inside) in enumerate(rules):
            for member in inside:
                readers[member].append(number)
        pending = list(range(len(rules)))
        waiting = set(pending)
        while pending:
            waiting.remove(number := heappop(pending))
            head, rest, inside = rules[number]
            proof = self._all([rest, *(found[member] for member in inside)], conjoin=True)
            before, found[head] = found[head], self._apply(found[head], proof, conjoin=False)
            for reader in readers[head] if found[head].id != before.id else ():
                if reader not in waiting:
                    waiting.add(reader)
                    heappush(pending, reader)

    def _outcomes_of(self, choice: int) -> range:
        return range(*self._ground.first_outcome[choice : choice + 2].tolist())

    def _outcome(self, outcome: int) -> SddNode:
        choice = int(self._ground.choice[outcome])
        outcomes = self._outcomes_of(choice)
        if choice not in self._variables:
            used, width = len(self._choice_at), (len(outcomes) - 1).bit_length()
            if used + width > self._num_variables:
                raise TooCostly
            first = 1 + (
                used if self._order is Order.CAUSES_FIRST else self._num_variables - used - width
            )
            self._variables[choice] = range(first, first + width)
            self._choice_at |= dict.fromkeys(self._variables[choice], choice)
        code, variables = outcome - outcomes.start, reversed(self._variables[choice])
        bits = [v if code >> place & 1 else -v for place, v in enumerate(variables)]
        return self._all(list(map(self._manager.literal, bits)), conjoin=True)

    def _split(self, formula: SddNode) -> tuple[int, SddNode, SddNode]:
        """Its first variable, and what remains if that is false, and if it is true."""
        if formula.is_literal():
            literal, holds, fails = formula.literal, self._true, self._false
        elif formula.is_decision():
            (prime, holds), (_, fails) = formula.elements()
            literal = prime.literal
        else:
            return 0, formula, formula
        return (literal, fails, holds) if literal > 0 else (-literal, holds, fails)

    def _branches(self, formula: SddNode) -> list[tuple[int, SddNode]]:
        """Each outcome of its first choice, with what then remains."""
        choice, remaining = self._choice_at[self._split(formula)[0]], [formula]
        for variable in self._variables[choice]:
            before, remaining = remaining, []
            for each in before:
                first, fails, holds = self._split(each)
                remaining += (fails, holds) if first == variable else (each, each)
        self._spend(_STEPS_PER_NODE + STEPS_PER_CALL * len(remaining))
        return list(zip(self._outcomes_of(choice), remaining, strict=False))

    def _read_back(self, formula: SddNode) -> int:
        nodes = self._nodes
        pending: list[tuple[SddNode, list[tuple[int, SddNode]]]] = [(formula, [])]
        while pending:
            top, branches = pending.pop()
            if branches:
                edges = ((outcome, nodes[child.id]) for outcome, child in branches)
                nodes[top.id] = self._node(tuple(edge for edge in edges if edge[1] != FALSE))
            elif top.id not in nodes:
                pending.append((top, branches := self._branches(top)))
                pending += ((child, []) for _, child in branches if child.id not in nodes)
        return nodes[formula.id]

    def _node(self, edges: tuple[tuple[int, int], ...]) -> int:
        if edges not in self._distinct:
            self._distinct[edges] = node = self.num_nodes
            for edge in edges:
                self.edges.extend((node, *edge))
        return self._distinct[edges]


def _from_the_sources(rules: list[_Rule]) -> list[_Rule]:
    """A cycle's rules, breadth first from where truth enters it, so neighbours stay together."""
    neighbours: dict[int, list[int]] = {head: [] for head, _, _ in rules}
    for head, _, parts in rules:
        for part in filter(neighbours.__contains__, parts):
            neighbours[head].append(part)
            neighbours[part].append(head)
    sources = (head for head, _, parts in rules if neighbours.keys().isdisjoint(parts))
    found = [next(sources, rules[0][0])]
    place = {found[0]: 0}
    for member in found:
        for neighbour in neighbours[member]:
            if neighbour not in place:
                place[neighbour] = len(found)
                found.append(neighbour)
    return sorted(rules, key=lambda rule: max(place.get(n, 0) for n in (rule[0], *rule[2])))
