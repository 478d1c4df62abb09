"""Family relations from a Turtle file, derived by its ontology and some rules, with proofs."""

from pathlib import Path

from graphattn import KnowledgeGraph, Rules

HERE = Path(__file__).parent


def main() -> None:
    kg = KnowledgeGraph.load(HERE / "family.ttl")
    rules = Rules.from_ontology(kg) + Rules.load(HERE / "family.pl")
    facts = rules.infer(kg)
    given = len(kg.triples) + len(kg.attributes)
    print(f"{len(rules)} rules derive {facts.num_derived} statements from {given}.")

    for query in ("Founder(X)", "cousin(X, Y)", "ancestor(abe, X)"):
        print(f"\n?- {query}", *facts.query(query), sep="\n")

    print("\nWhy is Bo an uncle of Cleo?", facts.proof("bo", "uncle", "cleo"), sep="\n")
    print("\nWhy may Abe be her ancestor?", facts.proof("abe", "ancestor", "cleo"), sep="\n")
    print("\nWhat cannot be right?", *facts.violations, sep="\n")


if __name__ == "__main__":
    main()
