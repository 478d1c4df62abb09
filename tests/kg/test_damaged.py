"""Seeded damage to small files of every format."""

import random

import pytest

from graphattn import InputError
from tests.kg.graphs import EX, PREFIXES, XML_OPEN, load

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


def damaged(content, rng):
    start = rng.randrange(len(content))
    end = start + rng.choice([0, 0, 0, 1, 1, 5, len(content)])
    return content[:start] + rng.choice([b"", rng.choice(PIECES)]) + content[end:]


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
