"""Seeded fuzzing of the readers: a file gives a graph or our own error, and nothing else."""

import random

import pytest

from graphattn import InputError, KnowledgeGraph
from graphattn.kg import Literal
from tests.kg.graphs import EX, PREFIXES, RDF, XML_OPEN, load, statements

SAMPLES = {
    "a.csv": 'Title\n\n,source,target,type,datatype\n0,"a, b",c,p,\n# note\n1,c,5,q,text\n',
    "a.tsv": 'a\tp\tb\n"c"\trelation\t007\nb\tp\tc\n',
    "a.txt": 'sep= \n"V1" "V2" "V3"\n"1" a p b\n"2" b p c\n',
    "a.nt": f'<{EX}a> <{EX}p> _:b .\n_:b <{EX}p> "x\\u00e9"@en-GB .\n',
    "a.ttl": PREFIXES + 'ex:a a ex:C ; ex:p [ ex:q (1 2.5) ], """x"""^^xsd:string, <b> .',
    "a.owl": f'<!DOCTYPE r [<!ENTITY e "{EX}">]>{XML_OPEN}<ex:C rdf:about="&e;a">'
    '<ex:p xml:lang="en">x</ex:p><ex:q rdf:resource="#b"/></ex:C></rdf:RDF>',
    "a.jsonld": '{"@context": {"p": {"@id": "a:p", "@type": "@id"}}, "@id": "a:a", "p": "b", '
    '"a:q": [1, {"@value": "x", "@language": "en"}, {"@list": [true]}]}',
}
PIECES = [
    *(bytes([byte]) for byte in b"\"'\n\r\t ,;<>{}[]()#@&:\\\xff\0"),
    b"\\uD800",
    b"//[",
    b"_:",
]

HEADINGS = [
    *("head", "Relation", "tail", "source", "target", "type", "label", "datatype", "language"),
    *("V1", "V2", "V3", "0", "1", "2", "", "weight"),
]
CELLS = [
    *("a", "b", "c", "p", "q", "0", "1", "007", "nan", "", " ", "a b", "é", "\ufeff", "text", "en"),
    *('"', '"a"', '"a,b"', '"a\nb"', "'=1", "=1", "#", "# a", "---", "<a:b>", "_:b0", ".", "sep=;"),
]


def damaged(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        start = rng.randint(0, len(content))
        end = start + rng.choice([0, 0, 0, 1, 1, 5, len(content)])
        content = content[:start] + rng.choice([b"", rng.choice(PIECES)]) + content[end:]
    return content


def random_table(rng):
    separator, width = rng.choice("\t,;| "), rng.choice([3, 3, 3, 4, 5])

    def row(words):
        size = width if rng.random() < 0.9 else rng.randrange(7)
        return separator.join(rng.choices(words, k=size))

    cells = rng.sample(CELLS, 3) + CELLS[:7]
    rows = [row(HEADINGS if rng.random() < 0.1 else cells) for _ in range(rng.randrange(6))]
    header = rng.choice(
        [
            [],
            [row(HEADINGS)],
            [separator.join(rng.sample([*HEADINGS[:3], *HEADINGS[7:9]][:width], width))],
        ]
    )
    return rng.choice(["\n", "\r\n", "\r"]).join(header + rows)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_file_is_read_or_refused_by_name(tmp_path, name):
    rng = random.Random(name)
    outcomes = set()
    for _ in range(120):
        content = damaged(SAMPLES[name].encode(), rng)
        try:
            load(tmp_path, content, name, parser=rng.choice(["rdflib", "oxigraph"]))
            outcomes.add("read")
        except InputError as error:
            outcomes.add("refused" if str(error).startswith(str(tmp_path / name)) else str(error))
    assert outcomes == {"read", "refused"}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(2))
def test_random_table_is_refused_by_name_or_read_and_saved(tmp_path, seed):
    rng = random.Random(seed)
    outcomes = set()
    for _ in range(200):
        name, content = rng.choice(["a.csv", "a.tsv", "a"]), random_table(rng)
        try:
            kg = load(tmp_path, content, name)
        except InputError as error:
            outcomes.add("refused" if str(error).startswith(str(tmp_path / name)) else str(error))
            continue
        outcomes.add("read")
        saved = tmp_path / rng.choice(["saved.csv", "saved.tsv", "saved.nt"])
        kg.save(saved)
        types = {"a": RDF + "type"} if saved.suffix == ".nt" else {}
        expected = {
            (s, p if isinstance(o, Literal) else types.get(p, p), o) for s, p, o in statements(kg)
        }
        assert statements(KnowledgeGraph.load(saved)) == expected, content
    assert outcomes == {"read", "refused"}
