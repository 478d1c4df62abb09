"""The keys of each command's ``--json``. ``python -m tests.released.json_keys`` adds new ones."""

import io
import json
import shutil
import tempfile
from contextlib import chdir, redirect_stdout
from pathlib import Path

from graphattn.cli import main

RECORD = Path(__file__).with_name("json_keys.txt")
EXAMPLES = Path(__file__).parents[2] / "examples"
# Between them, these fill every list and every optional value. The demo's own test covers it.
COMMANDS = [
    "info family.ttl",
    "infer family.ttl --rules family.pl --ontology --query aunt(X,cy) --why",
    "infer family.ttl --rules family.pl --ontology -o all.ttl",
    "infer weak.csv --rules never.pl --query likes(X,Y)",
    "mine village.ttl",
    "train village.ttl --steps 2 -o model",
    "evaluate model village.ttl",
    "predict village.tsv --head ann --relation grandparent",
    "explain village.tsv ann grandparent cy",
    "explain village.tsv cy parent ann --rules rules.pl",
    "complete village.tsv --top 2 --why",
    "score village.tsv claims.tsv",
    "ask village.tsv --query parent(X,_P),grandparent(X,cy) --top 2 --why",
    "audit village.tsv --rules never_parent.pl",
    "classify family.ttl --labels labels.csv --test test.csv --all --explain cy",
]
FILES = {
    "labels.csv": "person,generation\nann,elder\nabe,elder\nbo,middle\nbea,middle\n",
    "claims.tsv": "ann\tparent\tbo\nann\tparent\tnobody\n",
    "test.csv": "cy,middle\n",
    "weak.csv": "head,relation,tail,probability,approximate\nann,likes,bo,0.5,true\n",
    "never_parent.pl": ":- parent(ann, _).",
    "never.pl": ":- likes(_, _).",
    "rules.pl": ":- parent(X, Y), parent(Y, Z), parent(Z, X).",
    "village.tsv": "ann\tparent\tbo\nbo\tparent\tcy\n"
    + "".join(
        f"a{i}\tparent\tb{i}\nb{i}\tparent\tc{i}\na{i}\tgrandparent\tc{i}\n" for i in range(20)
    ),
}
# The keys inside these are names from the user's data.
MAPS = {"intervals", "prefixes", "relation_counts", "property_counts", "class_counts", "left_out"}
MAPS |= {"probabilities", "witnesses", "values", "labels", "sources"}
MAPS |= {"relations", "bindings"}


def keys(value, path):
    """As in ``complete.facts[].head``."""
    if isinstance(value, list):
        return {key for item in value for key in keys(item, f"{path}[]")}
    found = set()
    for name, inner in value.items() if isinstance(value, dict) else ():
        found |= {f"{path}.{name}"} | keys(None if name in MAPS else inner, f"{path}.{name}")
    return found


def printed(commands=COMMANDS):
    found = set()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        shutil.copytree(EXAMPLES, folder, dirs_exist_ok=True)
        for name, text in FILES.items():
            Path(name).write_text(text)
        for words in map(str.split, commands):
            with redirect_stdout(io.StringIO()) as out:
                assert main([*words, "--json"]) == 0, words
            found |= keys(json.loads(out.getvalue()), words[0])
    return found


def recorded():
    return set(RECORD.read_text().split())


if __name__ == "__main__":
    RECORD.write_text("\n".join(sorted(recorded() | printed([*COMMANDS, "demo --quick"]))) + "\n")
