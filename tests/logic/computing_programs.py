"""Seeded random programs that compute, each written for graphattn and for clingo."""

import random
from itertools import product

from graphattn import KnowledgeGraph, Rules

NAMES = ["ann", "bo", "cy", "di"]
# The type of each argument: a name, or an integer.
GIVEN = {"edge": "nn", "red": "n", "size": "ni"}
LAYERS = [{"p": "nn", "q": "ni"}, {"r": "nni", "s": "n"}, {"u": "ni", "v": "nn"}]
DERIVED = {name: types for layer in LAYERS for name, types in layer.items()}
OPERATIONS = [
    *((f"({{}} {sign} {{}})",) * 2 for sign in "+-*"),
    ("({} // 2 - {})", "({} / 2 - {})"),
    ("({} rem 3 + {})", "({} \\ 3 + {})"),
    ("abs({} - {})", "|{} - {}|"),
]
TESTS = [("<", "<"), ("=<", "<="), ("=:=", "="), ("=\\=", "!=")]


class Body:
    """Conditions in both spellings. clingo has no ``;``, so there each is a list of choices."""

    def __init__(self, rng):
        self.rng, self.ours, self.theirs = rng, [], []
        self.bound = {"n": [], "i": []}

    def add(self, ours, *theirs):
        self.ours.append(ours)
        self.theirs.append(theirs or [ours])

    def term(self, kind):
        constant = self.rng.choice(NAMES if kind == "n" else "0123")
        return self.rng.choice([*self.bound[kind] * 4, constant])

    def atom(self, predicates, fresh=None):
        """The atom, and its variables from ``fresh`` with their types."""
        name, types = self.rng.choice(sorted(predicates.items()))
        terms = [
            self.rng.choice(fresh[kind]) if fresh and self.rng.random() < 0.7 else self.term(kind)
            for kind in types
        ]
        new = {t: kind for t, kind in zip(terms, types, strict=True) if fresh and t in fresh[kind]}
        return f"{name}({', '.join(terms)})", new

    def join(self, predicates):
        atom, new = self.atom(predicates, {"n": ["X", "Y", "Z"], "i": ["A", "B"]})
        self.add(atom)
        for variable, kind in new.items():
            self.bound[kind].append(variable)

    def expression(self, depth=2):
        if not depth or self.rng.random() < 0.3:
            return (self.term("i"),) * 2
        sides = zip(self.expression(depth - 1), self.expression(depth - 1), strict=True)
        forms = self.rng.choice(OPERATIONS)
        return tuple(form.format(*each) for form, each in zip(forms, sides, strict=True))

    def compute(self, _):
        ours, theirs = self.expression()
        self.add(f"R is {ours}, R > -4, R < 7", f"R = {theirs}, R > -4, R < 7")
        self.bound["i"].append("R")

    def test(self):
        parts = zip(self.expression(1), self.rng.choice(TESTS), self.expression(1), strict=True)
        return [" ".join(each) for each in parts]

    def either(self, below):
        atom, negated, (ours, theirs) = self.atom(below)[0], self.atom(below)[0], self.test()
        self.add(f"({atom} ; \\+ {negated}, {ours})", atom, f"not {negated}, {theirs}")

    def goal(self, below, mark):
        fresh = {"n": [f"{mark}K", f"{mark}L"], "i": [f"{mark}M"]}
        atoms = [self.atom(below, fresh) for _ in range(self.rng.randint(1, 2))]
        own = {variable: kind for _, new in atoms for variable, kind in new.items()}
        return ", ".join(atom for atom, _ in atoms), own

    def none(self, below):
        goal, _ = self.goal(below, "_")
        self.add(f"\\+ ({goal})", f"#count{{1 : {goal}}} = 0")

    def aggregate(self, below):
        goal, own = self.goal(below, "")
        function = self.rng.choice(["count", "sum", "min", "max"] if "M" in own else ["count"])
        template, value = ("count", "1") if function == "count" else (f"{function}(M)", "M")
        theirs = f"N = #{function}{{{', '.join([value, *own])} : {goal}}}, #inf < N, N < #sup"
        self.add(f"aggregate_all({template}, ({goal}), N)", theirs)
        self.bound["i"] += ["N"] * 3


def computing_program(seed):
    """The graph, the rules, and both as one program for clingo."""
    rng = random.Random(seed)
    rows = [(rng.choice(NAMES), "edge", rng.choice(NAMES)) for _ in range(6)]
    rows += [(name, "size", rng.randint(-2, 4)) for name in [*NAMES, rng.choice(NAMES)]]
    reds = rng.sample(NAMES, 2)
    theirs = [f"{r}({h}, {t})." for h, r, t in rows] + [f"red({name})." for name in reds]
    ours, below = [], GIVEN
    for layer in LAYERS:
        for name in [*layer] * 2:
            body = Body(rng)
            for _ in range(rng.randint(1, 2)):
                body.join(below | layer if rng.random() < 0.4 else below)
            features = [body.compute, body.either, body.none, body.aggregate]
            for feature in rng.sample(features, rng.randint(0, 2)):
                feature(below)
            head = body.atom({name: layer[name]})[0]
            ours.append(f"{head} :- {', '.join(body.ours)}.")
            theirs += [f"{head} :- {', '.join(parts)}." for parts in product(*body.theirs)]
        below = below | layer
    kg = KnowledgeGraph.from_triples(rows + [(name, "a", "red") for name in reds])
    return kg, Rules.parse("\n".join(ours)), "\n".join(theirs)


def clingo_model(text):
    """The program's one model, as ``(predicate, *arguments)``."""
    import clingo

    control = clingo.Control(["--warn=none"])
    control.add(text)
    control.ground()
    with control.solve(yield_=True) as models:
        atoms = next(iter(models)).symbols(atoms=True)
    return {(atom.name, *map(str, atom.arguments)) for atom in atoms}


def model(facts, arities):
    return {
        (name, *map(str, answer.values()))
        for name, arity in arities.items()
        for answer in facts.query(f"{name}({', '.join('ABC'[:arity])})")
    }
