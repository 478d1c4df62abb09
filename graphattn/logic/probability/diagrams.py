"""Knowledge compilation: a node of a ground program as a decision diagram over the choices.

PySDD does the Boolean algebra, on a right-linear vtree. Each choice takes a few adjacent variables,
which spell its outcome in binary. Read back a choice at a time, a diagram is a sum of products::

    P(diagram) = sum over the outcomes of its first choice of P(outcome) * P(what then remains)

No probability is divided by another, so outcomes of 0 or 1 have exact values and gradients.
"""

from array import array
from collections import defaultdict, deque
from collections.abc import Iterator

from pysdd.sdd import SddManager, SddNode, Vtree

from graphattn.logic.probability.cone import Cone
from graphattn.logic.probability.ground import FALSE, NO, TRUE, Ground

MAX_VARIABLES = 4000  # PySDD recurses on the C stack, once for each.
# A step is an element that PySDD makes. Work in Python takes about as long as so many steps.
STEPS_PER_CALL, _STEPS_PER_NODE = 3, 20
_MAX_PRODUCT = 500_000_000  # Of two operands' sizes: an operation cannot be stopped halfway.
_MAX_GARBAGE = 1_000_000


class TooCostly(Exception):
    """The steps or the variables have run out."""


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

    def restart(self, *, causes_first: bool = False) -> None:
        """Forget the order of the choices, on which the size of a diagram depends most.

        They are ordered as a depth-first search meets them. By default each goes on top of the
        earlier ones, so that the diagram of an effect can point to that of its cause.
        """
        if self._size > _MAX_GARBAGE:
            self._new_manager()
        self._causes_first = causes_first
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
        pending = [] if root in self._formulas else [self._define(root)]
        while pending:
            if (needed := next(pending[-1], None)) is None:
                pending.pop()
            else:
                pending.append(self._define(needed))
        return self._read_back(self._formulas[root])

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
        component, formulas = self._cone.component, self._formulas
        if (own := int(component[node])) in self.hopeless:
            raise TooCostly
        members, found = [node], {node: self._false}
        readers = defaultdict(list)
        for member in members:  # Breadth first, which keeps neighbours' choices together.
            proofs = []
            for outcome, parts in self._rules(member):
                known, inside = [], []
                for part in parts:
                    if component[needed := max(part, ~part)] == own:
                        inside.append(needed)
                        continue
                    if needed not in formulas:
                        yield needed
                    known.append(formulas[needed] if part >= 0 else formulas[needed].negate())
                known += [] if outcome == NO else [self._outcome(outcome)]
                rest = self._all(known, conjoin=True)
                proofs += [] if inside else [rest]
                for needed in inside:
                    readers[needed].append((member, rest, inside))
                    if needed not in found:
                        found[needed] = self._false
                        members.append(needed)
            found[member] = self._all(proofs, conjoin=False)

        # The least fixpoint, in every world at once. Equal formulas are one object in PySDD.
        changed = deque(member for member in reversed(members) if found[member] != self._false)
        waiting = set(changed)
        while changed:
            waiting.remove(source := changed.popleft())
            for member, rest, inside in readers[source]:
                proof = self._all([rest, *(found[each] for each in inside)], conjoin=True)
                before = found[member]
                found[member] = self._apply(before, proof, conjoin=False)
                if found[member].id != before.id and member not in waiting:
                    waiting.add(member)
                    changed.append(member)
        formulas.update(found)

    def _outcomes_of(self, choice: int) -> range:
        return range(*self._ground.first_outcome[choice : choice + 2].tolist())

    def _outcome(self, outcome: int) -> SddNode:
        choice = int(self._ground.choice[outcome])
        outcomes = self._outcomes_of(choice)
        if choice not in self._variables:
            used, width = len(self._choice_at), (len(outcomes) - 1).bit_length()
            if used + width > self._num_variables:
                raise TooCostly
            first = 1 + (used if self._causes_first else self._num_variables - used - width)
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
