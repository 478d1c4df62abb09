import random
import re
import shlex
from ast import literal_eval

import networkx as nx
import pytest

from graphattn import InputError, KnowledgeGraph
from graphattn.cli.arguments import _columns
from graphattn.kg import Literal
from graphattn.kg.read.load import triple_rows
from graphattn.kg.summary import summary
from tests.kg.graphs import load, refusal, statements, write

LINKS = {("Ana", "link", "Ben"), ("Ben", "link", "Cleo")}


def weighed(kg):
    return {row: truth.probability for row, truth in kg._statements().with_truths()}


def offered(message):
    """The values of ``columns=`` in a message. Each flag says the same."""
    values = [literal_eval(text) for text in re.findall(r"columns=(\[.*?\]|\{.*?\}) \(", message)]
    flags = [
        _columns(shlex.split(text)[0]) for text in re.findall(r"\(--columns (.*?)\)\.", message)
    ]
    assert str(flags).replace("'", "") == str(values).replace("'", "")
    return values


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "text",
    [
        "Source,Target\nAna,Ben\nBen,Cleo\n",
        "Friends, 2020\n\ntarget;source\nBen;Ana\nCleo;Ben\n",
        "Ana,Ben\nBen,Cleo\n",
        "Ana\tBen\nBen\tCleo\n",
        "# Directed graph\n# FromNodeId\tToNodeId\nAna\tBen\nBen\tCleo\n",
        "Ana Ben\nBen Cleo\n",
        ",0,1\n0,Ana,Ben\n1,Ben,Cleo\n",
        "V1,V2\nAna,Ben\nBen,Cleo\n",
        ":START_ID,:END_ID\nAna,Ben\nBen,Cleo\n",
        "Source,Target,Type,Id,Label,timeset\nAna,Ben,Directed,0,,\nBen,Cleo,Directed,1,,\n",
    ],
)
def test_edge_list_has_the_relation_link(tmp_path, text):
    assert statements(load(tmp_path, text)) == LINKS


@pytest.mark.parametrize("separator", ["\t", ";"])
def test_commas_in_an_edge_lists_names_are_no_separators(tmp_path, separator):
    text = "from|to\nLi, Ana|Ng, Ben\nNg, Ben|Oz, Cleo\n".replace("|", separator)
    assert load(tmp_path, text).entities == ["Li, Ana", "Ng, Ben", "Oz, Cleo"]


@pytest.mark.parametrize(
    "text",
    [
        "Source,Target,Weight\nAna,Ben,3\nBen,Cleo,5\n",
        "source,weight,target\nAna,3,Ben\nBen,5,Cleo\n",
    ],
)
def test_weight_is_no_relation(tmp_path, text):
    with pytest.warns(UserWarning, match="eight'] are not read"):
        assert statements(load(tmp_path, text)) == LINKS


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    "columns", [None, {"head": "Source", "relation": "Label", "tail": "Target"}]
)
def test_undirected_edge_goes_both_ways(tmp_path, columns):
    text = "Source,Target,Type,Label,confidence\na,b,Undirected,p,0.5\nb,c,Directed,,\n"
    expected = {("a", "p", "b"): 0.5, ("b", "p", "a"): 0.5, ("b", "link", "c"): 1}
    assert weighed(load(tmp_path, text, columns=columns)) == expected


@pytest.mark.parametrize(
    "columns",
    [
        {"head": "drug", "relation": "effect", "tail": 3},
        ["drug", "effect", "disease"],
        [1, 2, 3, "Probability"],
    ],
)
def test_chosen_columns_keep_the_probabilities(tmp_path, columns):
    text = "drug,effect,disease,probability\naspirin,treats,pain,0.9\naspirin,treats,cancer,0\n"
    expected = {("aspirin", "treats", "pain"): 0.9, ("aspirin", "treats", "cancer"): 0}
    assert weighed(load(tmp_path, text, columns=columns)) == expected


@pytest.mark.parametrize("heading", ["confidence", "Prob", "confidence:float"])
def test_confidence_is_the_probability(tmp_path, heading):
    assert load(tmp_path, f"head,relation,tail,{heading}\na,p,b,0.01\n").triple_truth == 0.01


@pytest.mark.parametrize("heading", ["score", "weight", "x"])
def test_column_that_may_be_the_probability_is_asked_about(tmp_path, heading):
    text = f"head,relation,tail,{heading}\n" + "a,p,b,1\n" * 1100 + "b,p,c,0.01\n"
    weak, certain = offered(message := refusal(tmp_path, text))
    assert message.startswith(", line 1102")
    assert load(tmp_path, text, columns=weak).triple_truth.tolist() == [1, 0.01]
    assert load(tmp_path, text, columns=certain).triple_truth.tolist() == [1, 1]


@pytest.mark.parametrize(
    ("heading", "usual", "mark"),
    [
        ("split", "train", "test"),
        ("set", "train", "valid"),
        ("status", "", "Retracted"),
        ("combined_score", "900", "150"),
    ],
)
def test_column_that_marks_rows_is_asked_about(tmp_path, heading, usual, mark):
    text = f"head,relation,tail,{heading}\na,p,b,{usual}\nb,p,c,{mark}\n"
    for columns in (None, {"head": 1, "relation": 2, "tail": 3}):
        (every,) = offered(message := refusal(tmp_path, text, columns=columns))
        assert f"'{heading}') may say that its row is no fact" in message
    assert len(load(tmp_path, text, columns=every).triples) == 2
    with pytest.warns(UserWarning, match="read as a fact"):
        load(tmp_path, text, columns=[1, 2, 3])


def test_label_is_the_relation_unless_it_holds_truth_values(tmp_path):
    text = "source,target,label\na,b,1\nb,c,0\n"
    assert len(load(tmp_path, text, columns=offered(refusal(tmp_path, text))[0]).false_triples) == 1
    assert load(tmp_path, text + "c,d,2\n").relations == ["0", "1", "2"]


def test_row_with_an_empty_end_is_skipped_counted_and_named(tmp_path):
    text = "who,relation,whom\nAna,mentors,Ben\nCleo,mentors,\nBen,pays,Ana\n,pays,Ana\n"
    with pytest.warns(UserWarning, match="2 rows, in lines 3, 5, are skipped .*'Cleo'"):
        kg = load(tmp_path, text)
    assert statements(kg) == {("Ana", "mentors", "Ben"), ("Ben", "pays", "Ana")}


CAPITALS = "france,capital,paris\nspain,capital,madrid\nitaly,language,italian\nperu,money,sol\n"
STAFF = "Ann,Chef,Acme\nBob,Clerk,Initech\nCat,Pilot,Globex\nDan,Nurse,Hooli\n"


@pytest.mark.parametrize(
    "text",
    [
        "country,property,city\n" + CAPITALS,
        "Name,Role,Company\n" + STAFF,
        "Person,likes,Food\nann,likes,tea\nbo,likes,jam\ncy,likes,tea\n",
        "Person,Friend\nAna,Ben\nBen,Cleo\n",
        "#who,whom\nAna,Ben\nBen,Cleo\n",
        "Name,Role,Company\nAnn,CEO,Acme\n",
        "country,property,city\nfrance,capital,paris\n",
        "drug,effect,disease\naspirin,treats,pain\nstatin,lowers,cholesterol\n",
        "case,status,court\nroe,closed,texas\n",
        "person,friend\nann,bo\n",
    ],
)
def test_first_row_that_could_be_a_header_is_asked_about(tmp_path, text):
    assert "line 1: this row may be a header" in refusal(tmp_path, text)
    names, rows = text.partition("\n")[0].split(","), text.count("\n")
    assert len(load(tmp_path, text, columns=names).triples) == rows - 1
    assert len(load(tmp_path, text, columns=[1, 2, 3][: len(names)]).triples) == rows


@pytest.mark.parametrize(
    "first",
    ["ann,knows,bo", "ann,bornIn,rome", "Ann,parent,Bo", "Ann,CEO,Acme", "a,r,b", "rex,type,dog"],
)
def test_small_table_whose_first_row_reads_like_a_triple_is_not_asked_about(tmp_path, first):
    assert len(load(tmp_path, f"{first}\n{first.replace(',', 'x,')}x\n").triples) == 2


def test_triples_to_score_need_share_no_names(tmp_path):
    assert len(triple_rows(write(tmp_path, "ann,parent,bo\n" + CAPITALS))) == 5


@pytest.mark.parametrize(
    "text", ["Ana,Ben,3\nBen,Cleo,5\n", "1 2 1.5\n2 3 2.5\n3 1 7\n", "0 1 {}\n1 2 {}\n"]
)
def test_weights_without_a_header_are_not_taken_for_tails(tmp_path, text):
    assert "column 3 like weights" in refusal(tmp_path, text)
    assert load(tmp_path, text, columns=[1, 2]).relations == ["link"]


@pytest.mark.parametrize("text", ["ann,age,31\nbo,height,1.8\n", "0,0,1\n", "0,1,5\n1,0,6\n"])
def test_numbers_and_ids_as_tails_are_no_weights(tmp_path, text):
    assert statements(load(tmp_path, text)) == {tuple(row.split(",")) for row in text.split()}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("cells", [("directed", "False", "True"), ("Undirected", "1", "0")])
def test_truth_values_may_give_the_direction(tmp_path, cells):
    text = "source,target,{}\nAna,Ben,{}\nBen,Cleo,{}\n".format(*cells)
    assert statements(load(tmp_path, text)) == LINKS | {("Ben", "link", "Ana")}


def test_summary_counts_the_weak_and_the_false_triples(tmp_path):
    kg = load(tmp_path, "source,target,confidence\na,b,1\nb,c,0.2\nb,d,0.7\nc,a,0\n")
    assert "3  2 of them weak, and 1 more known to be false" in str(summary(kg))


def test_probability_may_be_a_percentage(tmp_path):
    text = "source;target;confidence\na;b;85%\nb;c;0,5 %\n"
    assert load(tmp_path, text).triple_truth.tolist() == [0.85, 0.005]


def test_score_in_apocs_export_is_asked_about_for_edges_only(tmp_path):
    text = "_id,_labels,alive,_start,_end,_type,score\n1,:Person,false,,,,\n,,,1,2,SAW,0.01\n"
    weak, _ = offered(refusal(tmp_path, text))
    assert weighed(load(tmp_path, text, columns=weak))["1", "SAW", "2"] == 0.01


def test_advice_names_every_column_that_it_ignores(tmp_path):
    message = refusal(tmp_path, "head,relation,tail,split,score\na,p,b,test,0\n")
    assert "To ignore column 4 ('split') and column 5 ('score')" in message


def test_confidence_on_a_networkx_edge_is_its_probability():
    graph = nx.DiGraph([("a", "b", {"confidence": 0.01})])
    assert KnowledgeGraph.from_networkx(graph).triple_truth == 0.01


HEADERS = [
    ("stop1", "line", "stop2"),
    ("from_city", "airline", "to_city"),
    ("geneA", "effect", "geneB"),
    ("source", "how", "target"),
    ("drug", "effect", "disease"),
    ("head", "relation", "tail"),
]
EXTRAS = {
    "minutes": lambda rng: str(rng.randrange(2, 60)),
    "probability": lambda rng: rng.choice(["0", "0.25", "1"]),
    "score": lambda rng: rng.choice(["0.1", "0.75"]),
    "note": lambda rng: f"seen by n{rng.randrange(10**6)}",
    "colour": lambda rng: rng.choice(["teal", "pink"]),
}


def test_advice_gives_the_graph_that_was_meant_or_there_is_none(tmp_path, recwarn):
    advised = 0
    for seed in range(300):
        rng = random.Random(seed)
        names = ["Mill", "Dock", "Park", "Zoo", "Farm", "Quay"]
        pairs = rng.sample([(a, b) for a in names for b in names], rng.randrange(4, 12))
        extras = rng.sample(sorted(EXTRAS), rng.randrange(3))
        header = [*rng.choice(HEADERS), *extras]
        rows = [
            [a, rng.choice(["red", "blue"]), b, *(EXTRAS[e](rng) for e in extras)] for a, b in pairs
        ]
        weight = next((header.index(e) for e in ("probability", "score") if e in extras), None)
        meant = {tuple(row[:3]): 1 if weight is None else float(row[weight]) for row in rows}
        order = rng.sample(range(len(header)), len(header))
        text = "".join(",".join(row[i] for i in order) + "\n" for row in [header, *rows])
        try:
            kg = load(tmp_path, text)
        except InputError as error:
            if not (values := offered(str(error))):
                continue
            kg, advised = load(tmp_path, text, columns=values[0]), advised + 1
        assert weighed(kg) == meant, text
    assert advised > 50


def test_label_in_three_columns_is_a_label(tmp_path):
    kg = load(tmp_path, "ann,age,31\nann,rdfs:label,Ann Lee\nbo,name,Bo Li\n")
    assert ("ann", "rdfs:label", Literal("Ann Lee")) in statements(kg)
    assert [kg.entities.label(kg.entities.index(name)) for name in ("ann", "bo")] == [
        "Ann Lee",
        "Bo Li",
    ]


def test_entity_as_the_tail_of_a_label_stays_one_through_a_table(tmp_path):
    KnowledgeGraph.from_triples([("a", "rdfs:label", "b")]).save(tmp_path / "a.tsv")
    assert statements(KnowledgeGraph.load(tmp_path / "a.tsv")) == {("a", "rdfs:label", "b")}


def test_names_of_columns_do_not_reach_a_table_of_nodes(tmp_path):
    edges = write(tmp_path, "who,whom,Label\na,b,p\n", "edges.csv")
    nodes = write(tmp_path, "Id,Label\na,Ann\n", "nodes.csv")
    kg = KnowledgeGraph.load(nodes, edges, columns=["who", "Label", "whom"])
    assert statements(kg) == {("a", "p", "b"), ("a", "Label", Literal("Ann"))}
