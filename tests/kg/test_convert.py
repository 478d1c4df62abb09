import networkx as nx
import pytest
import rdflib
import torch
from rdflib.compare import isomorphic
from torch_geometric import EdgeIndex
from torch_geometric.data import Batch, Data, HeteroData

from graphattn import InputError, KnowledgeGraph
from graphattn.bias import ElevationBias
from graphattn.kg import Literal
from tests.kg.graphs import EX, PREFIXES, RDF, XSD, load, statements

TURTLE = f"""{PREFIXES}
ex:a a ex:Peak, ex:Place ; ex:elevation 3000 ; ex:near ex:b ; ex:name "A"@en .
ex:b a ex:Place ; ex:elevation 1000.5, 999.5 ; ex:near ex:c .
"""


@pytest.fixture
def kg(tmp_path):
    """Its entities are Peak, Place, a, b and c."""
    return load(tmp_path, TURTLE)


def links(kg):
    return {row for row in statements(kg) if not isinstance(row[2], Literal)}


def test_to_rdflib_gives_what_rdflib_parses(tmp_path):
    text = TURTLE + "ex:c ex:near [ ex:list (1 2) ] ."
    graph = load(tmp_path, text).to_rdflib()
    assert isomorphic(graph, rdflib.Graph().parse(data=text))
    assert graph.value(rdflib.URIRef(EX + "a"), rdflib.URIRef(EX + "elevation")).value == 3000
    assert {prefix for prefix, _ in graph.namespaces()} == {"ex", "xsd"}


def test_rdflib_changes_no_literal_and_no_name():
    texts = {"01": "integer", "1": "integer", "yes": "boolean", " a  b": "token"}
    rows = {("my node", "p", Literal(text, XSD + kind)) for text, kind in texts.items()}
    graph = KnowledgeGraph.from_triples(rows).to_rdflib()
    assert statements(KnowledgeGraph.from_rdflib(graph)) == rows


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_from_rdflib_keeps_named_graphs_and_only_meant_prefixes():
    text = f"{PREFIXES}ex:a ex:p ex:b . ex:g {{ ex:b a ex:C }}"
    kg = KnowledgeGraph.from_rdflib(rdflib.Dataset().parse(data=text, format="trig"))
    assert len(kg.triples) == 2
    assert kg.graphs[EX + "g"] == [(EX + "b", RDF + "type", EX + "C")]
    assert kg.prefixes.keys() == {"ex", "rdf"}


def test_rdflib_terms_in_rows_are_sent_to_from_rdflib():
    with pytest.raises(InputError, match="from_rdflib"):
        KnowledgeGraph.from_triples([("a", "p", rdflib.Literal(1))])


def test_to_data_has_edges_from_head_to_tail_and_masked_numbers(kg):
    data = kg.to_data()
    assert data.validate()
    assert data.num_nodes == 5
    assert data.edge_index.tolist() == [[2, 2, 2, 3, 3], [3, 0, 1, 4, 1]]
    assert data.edge_type.tolist() == [0, 1, 1, 0, 1]
    assert data.elevation.nan_to_num(-1).tolist() == [-1, -1, 3000, 1000, -1]
    assert data.elevation_mask.tolist() == [False, False, True, True, False]
    assert "name" not in data


def test_elevation_in_the_file_feeds_the_bias(kg):
    data = kg.to_data()
    source, target = data.edge_index[:, :1]
    bias = ElevationBias()(elevation_i=data.elevation[target], elevation_j=data.elevation[source])
    assert bias.item() == pytest.approx(-2.0)


def test_numbers_of_a_table_are_read_on_request():
    kg = KnowledgeGraph.from_triples([("a", "year", "16777217"), ("b", "near", "a")])
    data = kg.to_data(numbers=["year"], fill=-1, dtype=torch.float64)
    assert data.year.tolist() == [-1, 16777217, -1]
    with pytest.raises(InputError, match="has no numbers"):
        kg.numbers("near")
    with pytest.raises(InputError, match="Did you mean 'year'"):
        kg.numbers("yaer")


@pytest.mark.parametrize(
    ("number", "dtype"),
    [
        (20240131, torch.float64),
        (1e40, torch.float64),
        (2**30, torch.float32),
        (0.5, torch.float32),
    ],
)
def test_large_number_is_not_rounded(number, dtype):
    kg = KnowledgeGraph.from_triples([("a", "id", number)])
    for values in (kg.to_data().id, kg.to_hetero_data()["entity"].id, kg.numbers("id")[0]):
        assert (values.tolist(), values.dtype) == ([number], dtype)


def test_attribute_keys_do_not_clash_with_pyg():
    names = ["x", "num_nodes", "body mass index", "train", EX + "size", "a:h", "b:h"]
    data = KnowledgeGraph.from_triples([("n", name, 1) for name in names]).to_data()
    assert data.x is None
    assert "train_mask" not in data
    assert sorted(data.property_names.values()) == sorted(names)
    batch = Batch.from_data_list([data, data])
    assert [batch[key].tolist() for key in data.property_names] == [[1, 1]] * len(names)


@pytest.mark.parametrize("convert", [KnowledgeGraph.to_data, KnowledgeGraph.to_hetero_data])
def test_names_and_numbers_come_back_from_pyg(kg, convert):
    again = KnowledgeGraph.from_data(convert(kg))
    assert (again.entities, again.relations) == (kg.entities, kg.relations)
    assert torch.equal(again.triples, kg.triples)
    assert again.numbers("elevation")[0].tolist() == [0, 0, 3000, 1000, 0]


def test_names_follow_a_subgraph(kg):
    part = KnowledgeGraph.from_data(kg.to_data().subgraph(torch.tensor([3, 4])))
    assert links(part) == {(EX + "b", EX + "near", EX + "c")}


def test_hetero_data_types_a_node_by_its_rarest_class(kg):
    data = kg.to_hetero_data()
    assert data.validate()
    ids = {kind: data[kind].entity_id.tolist() for kind in data.node_types}
    assert ids == {"entity": [0, 1, 4], "Peak": [2], "Place": [3]}
    assert data["Place", "near", "entity"].edge_index.tolist() == [[0], [2]]
    assert data["Peak"].elevation.tolist() == [3000]


def test_hetero_types_are_names_that_pyg_accepts():
    rows = [("a", name, "b") for name in ("/film/a.b", "__x__y", "12", "in", "born in", "born-in")]
    data = KnowledgeGraph.from_triples(rows).to_hetero_data()
    keys = {key for _, key, _ in data.edge_types}
    assert keys == {"film_a_b", "x_y", "n_12", "n_in", "born_in", "born_in_2"}


@pytest.mark.parametrize("convert", [KnowledgeGraph.to_data, KnowledgeGraph.to_hetero_data])
def test_empty_graph_converts(convert):
    assert statements(KnowledgeGraph.from_data(convert(KnowledgeGraph.from_triples([])))) == set()


def test_plain_data_keeps_its_node_order():
    edge_index = EdgeIndex([[10, 2], [2, 3]])
    kg = KnowledgeGraph.from_data(Data(edge_index=edge_index, num_nodes=12))
    assert kg.entities == [str(i) for i in range(12)]
    assert statements(kg) == {("10", "edge", "2"), ("2", "edge", "3")}


def test_plain_hetero_data_is_named_by_type():
    data = HeteroData()
    data["user"].num_nodes, data["film"].num_nodes = 2, 1
    data["user", "rates", "film"].edge_index = torch.tensor([[1], [0]])
    kg = KnowledgeGraph.from_data(data)
    assert kg.entities == ["film/0", "user/0", "user/1"]
    assert statements(kg) == {("user/1", "rates", "film/0")}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"num_nodes": 1}, "has node 1"),
        ({"edge_type": torch.tensor([0, 0])}, "edge_type has shape"),
        ({"edge_type": torch.tensor([-1])}, "no relation"),
        ({"node_name": ["a", "a"]}, "distinct names"),
    ],
)
def test_inconsistent_data_is_refused(fields, message):
    data = Data(**{"edge_index": torch.tensor([[0], [1]]), "num_nodes": 2} | fields)
    with pytest.raises(InputError, match=message):
        KnowledgeGraph.from_data(data)


def test_networkx_has_names_and_python_values(kg):
    graph = kg.to_networkx()
    assert graph.nodes[EX + "a"] == {EX + "elevation": 3000, EX + "name": "A"}
    assert graph.nodes[EX + "b"] == {EX + "elevation": [1000.5, 999.5]}
    assert graph[EX + "a"][EX + "b"] == {EX + "near": {"relation": EX + "near"}}
    again = KnowledgeGraph.from_networkx(graph)
    assert links(again) == links(kg)
    assert (len(again.attributes), again.prefixes) == (4, kg.prefixes)


def test_undirected_edge_becomes_two_triples():
    graph = nx.Graph([(0, 1, {"kind": "road"})])
    graph.add_node(2, features=torch.ones(2))
    with pytest.warns(UserWarning, match="features"):
        kg = KnowledgeGraph.from_networkx(graph, relation="kind")
    assert kg.entities == ["0", "1", "2"]
    assert statements(kg) == {("0", "road", "1"), ("1", "road", "0")}


def test_nodes_with_one_name_are_not_merged():
    with pytest.raises(InputError, match="2 nodes would be named '1'"):
        KnowledgeGraph.from_networkx(nx.Graph([(1, "1")]))
