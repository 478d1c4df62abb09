import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.kg import Literal
from tests.kg.graphs import PREFIXES, XSD, load, refusal, statements, write

EXPORTS = {
    "neo4j": (
        "id:ID,name,year:int,:LABEL,x:IGNORE\nn1,Ann Lee,1964,Actor;Writer,y\nn2,Up,,Film,y\n",
        ":START_ID,:END_ID,:TYPE\nn1,n2,SAW\n",
    ),
    "gephi": (
        "Id,Label,timeset,year,type\nn1,Ann Lee,,1964,Actor|Writer\nn2,Up,,NA,Film\n",
        "Source,Target,Type,Id,Label\nn1,n2,Directed,0,SAW\n",
    ),
    "kgx": (
        "id\tcategory\tname\tyear\nn1\tActor|Writer\tAnn Lee\t1964\nn2\tFilm\tUp\t\n",
        "id\tsubject\tpredicate\tobject\tcategory\ne1\tn1\tSAW\tn2\tAssociation\n",
    ),
    "plain": (
        "People and films\n\nnode;Title;year;class\nn1;Ann Lee;1964;Actor|Writer\nn2;Up;;Film\n",
        "n1,SAW,n2\n",
    ),
}


def both(folder, nodes, edges, **options):
    paths = write(folder, nodes, "nodes.csv"), write(folder, edges, "edges.csv")
    return KnowledgeGraph.load(paths, **options)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", EXPORTS)
def test_nodes_give_classes_labels_and_numbers(tmp_path, name):
    kg = both(tmp_path, *EXPORTS[name])
    links = {row for row in statements(kg) if isinstance(row[2], str)}
    kinds = [("n1", "Actor"), ("n1", "Writer"), ("n2", "Film")]
    assert links == {("n1", "SAW", "n2"), *((node, "rdf:type", kind) for node, kind in kinds)}
    assert (kg.entities.label(kg.entities.index("n1")), len(kg.attributes)) == ("Ann Lee", 3)
    assert Rules().query(kg, "'Actor'(X), year(X, Y), Y < 2000") == [{"X": "n1", "Y": 1964}]


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        ("x", ["1", "2.5"], Literal("1", XSD + "double")),
        ("x", ["TRUE", "false"], Literal("true", XSD + "boolean")),
        ("x", ["2020-01-02", ""], Literal("2020-01-02", XSD + "date")),
        ("x", ["2020-01-02 10:00:00", ""], Literal("2020-01-02T10:00:00", XSD + "dateTime")),
        ("x", ["10115", "01067"], Literal("10115")),
        ("x", ['"1,500"', '"2,5"'], Literal("1.500", XSD + "double")),
        ("title", ["1984", "2001"], Literal("1984")),
        ("x:string", ["7", "8"], Literal("7")),
        ("x:int[]", ["7;7", "8"], Literal("7", XSD + "integer")),
    ],
)
def test_column_has_the_type_that_it_declares_or_all_cells_have(tmp_path, heading, cells, expected):
    kg = both(tmp_path, f":ID,{heading}\na,{cells[0]}\nb,{cells[1]}\n", "a,p,b\n")
    assert ("a", heading.partition(":")[0], expected) in statements(kg)


def test_cell_that_is_no_number_is_named(tmp_path):
    with pytest.warns(UserWarning, match="line 3: size is read as text: '1,500'"):
        both(tmp_path, "id;size\na;2\nb;1,500\n", "a,p,b\n")
    assert refusal(tmp_path, ":ID,year:int\na,7\nb,soon\n").startswith(
        ", line 3: year:int is 'soon'"
    )


def test_id_spaces_join_nodes_to_their_edges(tmp_path):
    kg = both(tmp_path, "p:ID(Person),name\n1,Ann\n", ":START_ID(Person),:END_ID(Film)\n1,1\n")
    assert (kg.entities, kg.entities.index("Ann")) == (["Film:1", "Person:1"], 1)


def test_nodes_alone_or_apart_from_the_edges_get_a_word(tmp_path):
    with pytest.warns(UserWarning, match="Load its edges with it"):
        assert len(load(tmp_path, EXPORTS["kgx"][0]).attributes) == 3
    with pytest.warns(UserWarning, match="none of its ids is in an edge"):
        both(tmp_path, EXPORTS["kgx"][0], "a,p,b\n")
    with pytest.raises(InputError, match="If it lists edges"):
        both(tmp_path, "id,drug,effect,disease\n1,c,treats,d\n", "a,p,b\n")


def test_triples_that_mention_ids_and_nodes_stay_triples(tmp_path):
    assert len(both(tmp_path, "id,borders,my\nth,borders,my\n", "a,type,Node\n").triples) == 3


NAMED = (
    PREFIXES
    + """
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
ex:a ex:name "Ann" ; ex:title "Dr" ; ex:nick "Annie" . ex:b ex:title "a" .
ex:c ex:name "Cy" ; rdfs:label "Cyrus" .
"""
)


def labels(kg):
    return [kg.entities.label(i) for i in range(3)]


def test_name_or_title_serves_where_there_is_no_standard_label(tmp_path):
    kg = load(tmp_path, NAMED)
    assert labels(kg) == ["Ann", "a", "Cyrus"]
    assert (kg.entities.index("Ann"), kg.entities.index("a")) == (0, 0)  # A local name comes first.


def test_name_properties_say_which_hold_labels_in_derived_graphs_too(tmp_path):
    kg = load(tmp_path, NAMED, name_properties=["nick"])
    for each in (kg, kg.with_triples([]), Rules().infer(kg)):
        assert labels(each) == ["Annie", "", "Cyrus"]
    with pytest.raises(InputError, match="Did you mean 'nick'"):
        load(tmp_path, NAMED, name_properties=["nik"])
