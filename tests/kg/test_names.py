import pytest
import rdflib

from graphattn import InputError, KnowledgeGraph
from graphattn.kg.names import Names
from tests.kg.graphs import EX, load

FOAF = "http://xmlns.com/foaf/0.1/"
TURTLE = f"""
@prefix ex: <{EX}> . @prefix other: <http://other.org/#> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
ex:ann a <{FOAF}Person> ; rdfs:label "Ann Lee"@en, "Twin" ; ex:P26 other:bo .
ex:bo ex:P26 ex:ann ; rdfs:label "Twin" .
ex:P26 rdfs:label "spouse" .
"""


@pytest.fixture
def kg(tmp_path):
    return load(tmp_path, TURTLE)


@pytest.mark.parametrize(
    "name", [EX + "ann", f"<{EX}ann>", "ex:ann", "ann", "Ann Lee", rdflib.URIRef(EX + "ann")]
)
def test_every_spelling_finds_the_term(kg, name):
    assert kg.entities[kg.entities.index(name)] == EX + "ann"
    assert name in kg.entities


def test_common_prefixes_need_no_declaration(kg):
    assert kg.entities[kg.entities.index("foaf:Person")] == FOAF + "Person"


def test_relation_is_found_by_its_label(kg):
    assert kg.relations[kg.relations.index("spouse")] == EX + "P26"


@pytest.mark.parametrize(("name", "listed"), [("bo", "'ex:bo', 'other:bo'"), ("Twin", "'ex:ann'")])
def test_ambiguous_name_lists_what_it_fits(kg, name, listed):
    with pytest.raises(InputError, match=f"ambiguous.*{listed}"):
        kg.entities.index(name)
    assert name not in kg.entities


def test_unknown_name_suggests_the_nearest(kg):
    with pytest.raises(InputError, match=r"'ex:Persn' is not an entity.*Did you mean 'Person'"):
        kg.entities.index("ex:Persn")
    assert kg.entities.find("nobody") is None


def test_suggestion_is_found_among_many_names():
    names = Names([*(f"entity{i}" for i in range(5000)), "Matterhorn"])
    assert "'Matterhorn'" in names.suggest("materhorn")


def test_short_name_is_the_shortest_that_leads_back(kg):
    shorts = [kg.entities.short(i) for i in range(len(kg.entities))]
    assert shorts == ["P26", "ann", "ex:bo", "other:bo", "Person"]


def test_exact_name_wins_over_a_local_name():
    names = KnowledgeGraph.from_triples([("ann", "p", EX + "ann")]).entities
    assert (names.index("ann"), names.short(1)) == (0, EX + "ann")


def test_iri_finds_the_prefixed_text_of_a_table():
    kg = KnowledgeGraph.from_triples([("Cat", "rdfs:subClassOf", "Animal")])
    assert kg.relations.index("http://www.w3.org/2000/01/rdf-schema#subClassOf") == 0


def test_number_is_not_taken_for_a_name():
    with pytest.raises(InputError, match="Pass '7'"):
        Names(["7"]).index(7)


@pytest.mark.parametrize("stored", ["S\xe3o Paulo", "Sa\u0303o Paulo", "S\xe3o\xa0Paulo"])
@pytest.mark.parametrize("typed", ["S\xe3o Paulo", "Sa\u0303o Paulo"])
def test_name_is_found_by_how_it_looks(tmp_path, stored, typed):
    table = load(tmp_path, f"{stored}\tin\tBrazil\n")
    assert table.entities[table.entities.index(typed)] == stored
    rdf = load(tmp_path, f'<{EX}sp> <{FOAF}name> "{stored}" .')
    assert rdf.entities[rdf.entities.index(typed)] == EX + "sp"
