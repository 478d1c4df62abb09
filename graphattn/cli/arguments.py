"""Each command and its flags. Nothing here loads the library, so ``--help`` answers at once."""

from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any, NamedTuple

Flag = Callable[[Any], object]  # It adds itself to a parser, or to a group of one.
DEMO_PAGE = "graphattn-demo.html"
USUAL_TOP = {"complete": 100, "ask": 20}
_FILES = "RDF, or TSV or CSV triples"
_DATA = "graph files, a folder with train, valid and test files, or umls, kinship or nations"
_MODEL = "a folder that `graphattn train` wrote, or a graph for the pretrained reasoner"


class Command(NamedTuple):
    """``function`` is ``module:name`` in this package. It has the command's name, takes the parsed
    flags, and returns a ``Result``."""

    function: str
    summary: str
    example: str
    flags: Sequence[Flag]


COMMANDS: dict[str, Command] = {}


def _command(function: str, summary: str, example: str, *flags: Flag) -> None:
    COMMANDS[function.partition(":")[2]] = Command(function, summary, example, flags)


def _flag(names: str, metavar: str | None, about: str, **options: Any) -> Flag:
    return methodcaller("add_argument", *names.split(), metavar=metavar, help=about, **options)


def _switch(name: str, about: str, action: Any = "store_true") -> Flag:
    return methodcaller("add_argument", name, action=action, help=about)


def _repeated(name: str, metavar: str, about: str, **options: Any) -> Flag:
    return _flag(name, metavar, f"{about}; may be repeated", action="append", default=[], **options)


def _group(title: str | None, *flags: Flag) -> Flag:
    """Flags under a title in the help. Without one, exactly one of them must be given."""

    def add(parser: ArgumentParser) -> None:
        one_of = parser.add_mutually_exclusive_group
        group = parser.add_argument_group(title) if title else one_of(required=True)
        for flag in flags:
            flag(group)

    return add


def _columns(text: str) -> list[str] | dict[str, str | None]:
    """``a,b,c``, or ``head=a,tail=b``. ``probability=`` says that no column holds one."""
    parts = [part.strip() for part in text.split(",")]
    if all("=" in part for part in parts):
        pairs = (part.partition("=") for part in parts)
        roles = {role.strip().lower(): column.strip() or None for role, _, column in pairs}
        if len(roles) == len(parts):
            return roles
    elif 2 <= len(parts) <= 4:
        return parts
    raise ArgumentTypeError(
        f"expected columns with commas between, as in 1,3,2 or head=A,tail=B, but got {text!r}"
    )


def _context(text: str) -> tuple[str, str]:
    url, _, path = text.rpartition("=")
    if not (url and path):
        raise ArgumentTypeError(f"expected URL=FILE, but got {text!r}")
    return url, path


# The flags that errors in loading advise. `loading.py` reads them.
_LOADING = _group(
    "loading",
    _flag("--format", None, "ttl, nt, tsv, ...; found from the content if not given"),
    _flag(
        "--columns",
        "H,R,T",
        "a table's head, relation and tail: names in its header, or numbers from 1. By role: "
        "head=Source,tail=Target,probability=p",
        type=_columns,
    ),
    _repeated("--name-property", "P", "a property that holds labels", dest="name_properties"),
    _flag("--encoding", "E", "cp1252, ...; found if not given"),
    _flag("--parser", None, "for RDF/XML", choices=("auto", "rdflib", "oxigraph")),
    _repeated("--context", "URL=FILE", "a local copy of a JSON-LD context", type=_context),
    _flag("--max-bytes", "N", "limit on decompressed size", type=int),
    _flag("--max-depth", "N", "limit on nesting", type=int),
    _flag("--max-expansion", "X", "limit on growth by XML entities", type=float),
)
_RULES = _repeated("--rules", "R", "a rules file")
_REASONING = (
    _RULES,
    _switch("--no-ontology", "leave out the graph's RDFS and OWL axioms"),
    _flag("--min-truth", "P", "weak triples from P up are edges (default 0.5)", type=float),
    _flag("--device", None, "cpu, cuda or cuda:N (default: cpu)"),
    _LOADING,
)
_ON_GRAPHS = (
    _repeated(
        "--graph",
        "FILE",
        "a trained model reasons over this and not its own graph, unless it is a review; "
        "a graph is joined with it",
    ),
    _repeated("--add", "FILE", "a review, or more triples, for the graph or the model's own"),
    *_REASONING,
)
_ONE_MODEL, _MODELS = ([_flag("model", "MODEL", _MODEL, nargs=n), *_ON_GRAPHS] for n in (1, "+"))
_LIKELY = _flag("--min-probability", "P", "none that is less likely", type=float, default=0.0)
_TO_TRIPLES = _flag(
    "-o --output",
    "OUT",
    "write a table (.tsv, .csv), or RDF in which no triple is stated as a fact",
)


def _top(command: str, what: str) -> Flag:
    about = f"{what} (default {USUAL_TOP[command]}, or all that reach P)"
    return _flag("--top", "K", about, type=int)


_command(
    "demo:demo",
    "Learn a terrain, time the kernel against PyG, complete a graph, and write a page.",
    "--html demo.html",
    _flag("--html", "OUT", f"the page to write (default {DEMO_PAGE})"),
    _flag("--seed", None, "for the survey and the training (default 0)", type=int, default=0),
    _switch("--quick", "a tenth of the work: an install check"),
)
_command(
    "info:info",
    "Count the entities, relations, triples and attributes in graph files.",
    "people.ttl more.tsv.gz --json",
    _flag("files", "FILE", f"{_FILES}; or umls, kinship or nations", nargs="+"),
    _LOADING,
)
_command(
    "infer:infer",
    "Apply rules or an ontology to a graph, with proofs and violated constraints.",
    "family.ttl --rules family.pl -o all.ttl --query 'uncle(X, cy)' --why",
    _flag("files", "FILE", _FILES, nargs="*"),
    _RULES,
    _switch("--ontology", "apply the graph's own RDFS and OWL axioms"),
    _flag("-o --output", "OUT", "write the given and the derived statements here"),
    _switch("--only-derived", "write the derived statements alone"),
    _flag("--query", "Q", "print the answers to, say, 'ancestor(ann, X)', or to SPARQL"),
    _switch("--why", "print the proof of each answer"),
    _flag("--semiring", None, "exact, top-k, max-product, max-min or noisy-or", default="exact"),
    _flag("-k --k", "K", "the proofs that top-k keeps for a fact; 3 if not given", type=int),
    _flag(
        "--min-truth",
        "T",
        "state the facts that are this true, and drop the rest",
        type=float,
        default=0.0,
    ),
    _flag("--max-size", "N", "limit on the number of derived facts", type=int),
    _LOADING,
)
_command(
    "learning:mine",
    "Find path rules in a graph, with their support and confidence.",
    "family.ttl -o mined.pl",
    _flag("data", "DATA", _DATA, nargs="+"),
    _flag("-o --output", "RULES", "write the rules here, and not to stdout"),
    _flag("--max-length", "N", "steps in a rule's path: 1 to 3 (default 3)", type=int),
    _flag("--min-support", "N", "pairs that a rule gets right (default 2)", type=int),
    _flag("--min-confidence", "C", "share that it gets right (default 0.1)", type=float),
    _flag("--top", "K", "rules for each relation (default 20)", type=int),
    _flag("--seed", "N", "for the paths that are sampled (default 0)", type=int),
    _flag("--min-truth", "P", "count weak triples from P up (default 0.5)", type=float),
    _LOADING,
)
_command(
    "learning:train",
    "Fit the pretrained reasoner to one graph. Ctrl-C saves the best model so far.",
    "family.ttl --rules family.pl --minutes 2 -o model",
    _flag("data", "DATA", _DATA, nargs="+"),
    _flag("-o --output", "MODEL", "the folder to write", required=True),
    _switch("--no-mine", "mine no path rules"),
    _flag("--seed", "N", "for all that is random (default 0)", type=int, default=0),
    _flag("--minutes", "M", "time limit (default 10, or none with --steps)", type=float),
    _flag("--steps", "N", "step limit, for one result from one seed", type=int),
    *_REASONING,
)
_command(
    "learning:evaluate",
    "Rank a data set's test triples: filtered MRR and Hits@k, in both directions.",
    "model family.ttl",
    _flag("model", "MODEL", "a trained model, or DATA for the pretrained reasoner"),
    _flag("data", "DATA", _DATA, nargs="*", default=[]),
    *_REASONING,
)
_command(
    "asking:predict",
    "Rank the answers to (head, relation, ?) or (?, relation, tail).",
    "family.ttl --head ann --relation uncle",
    *_ONE_MODEL,
    _group(
        None,
        _flag("--head", "H", "rank the tails of (H, R, ?)"),
        _flag("--tail", "T", "rank the heads of (?, R, T)"),
    ),
    _flag("--relation", "R", "the relation to ask about", required=True),
    _flag("--top", "K", "answers (default 10)", type=int, default=10),
    _switch("--new", "leave out the known facts"),
)
_command(
    "asking:explain",
    "Show the rules and attended paths behind a triple's score, and test them.",
    "family.ttl ann uncle bo --html why.html",
    *_ONE_MODEL,
    _flag("head", "HEAD", "an entity"),
    _flag("relation", "RELATION", "a relation"),
    _flag("tail", "TAIL", "an entity"),
    _flag(
        "--side", None, "the answer's end (default tail)", choices=("head", "tail"), default="tail"
    ),
    _flag("--top", "K", "reasons of each kind (default 3)", type=int, default=3),
    _flag("--html", "OUT", "also write a page with the reasons drawn"),
)
_command(
    "classify:classify",
    "Learn from a table of labelled entities, and predict the labels of the others.",
    "people.ttl --labels train.tsv --test test.tsv -o predicted.csv",
    _flag("files", "FILE", _FILES, nargs="*"),
    _group(
        None,
        _flag("--labels", "TRAIN", "a table of entities and their labels"),
        _flag("--model", "DIR", "a saved classifier; with no FILE, for its own graph"),
    ),
    _flag("--test", "TEST", "another such table, used only to measure the accuracy"),
    _flag("--entity-column", "C", "a header, or a number from 1 (default: found)"),
    _flag("--label-column", "C", "the same, for the labels"),
    _flag("-o --output", "OUT", "write the predictions here, as .tsv or .csv"),
    _flag("--save", "DIR", "keep the classifier in this folder"),
    _flag("--explain", "ENTITY", "show and test the reasons", action="append", default=[]),
    _switch("--all", "also predict entities of other classes"),
    _flag("--seed", "N", "one seed gives one result (default: 0)", type=int, default=0),
    _flag("--min-truth", "P", "learn from statements this probable (0.5)", type=float),
    _LOADING,
)
_command(
    "asking:complete",
    "List a graph's likeliest missing triples, with probabilities. It needs no training.",
    "family.ttl --top 20 --html missing.html",
    *_MODELS,
    _top("complete", "triples"),
    _flag("--relation", "R", "only of this relation"),
    _LIKELY,
    _repeated("--skip-relation", "R", "none of this relation"),
    _switch("--entailed", "also list what ontology and rules make certain", BooleanOptionalAction),
    _switch("--why", "print the reasons for each"),
    _TO_TRIPLES,
    _flag("--html", "OUT", "also write a page to review the suggestions, with their reasons"),
)
_command(
    "asking:score",
    "Give the probability of each triple in a file.",
    "family.ttl claims.tsv -o scored.tsv",
    *_ONE_MODEL,
    _flag("triples", "TRIPLES", "a table or an RDF file of triples"),
    _flag("--triples-columns", "H,R,T", "--columns, for TRIPLES alone", type=_columns),
    _TO_TRIPLES,
)
_command(
    "asking:ask",
    "Answer a question of several steps, with the answers that the graph is missing too.",
    "drugs.ttl --query \"associates(_D, 'LRRK2'), treats(X, _D)\" --why",
    *_MODELS,
    _flag("--query", "Q", "a rule's body, or a SPARQL SELECT", required=True),
    _top("ask", "answers"),
    _LIKELY,
    _flag("--beam", "B", "the entities from which each step predicts", type=int),
    _switch("--why", "print proofs, and the predicted triples' reasons"),
    _flag("-o --output", "OUT", "write the answers as a table (.tsv, .csv)"),
)
_command(
    "asking:audit",
    "List a graph's likeliest mistakes, with reasons. It needs no training.",
    "countries.ttl --top 20 --html mistakes.html",
    *_MODELS,
    _flag("--top", "K", "the most findings (default 100)", type=int, default=100),
    _repeated("--shapes", "FILE", "SHACL"),
    _flag("-o --output", "OUT", "write the findings as a table (.tsv, .csv)"),
    _flag("--html", "PAGE", "also write a page to review the findings"),
)
