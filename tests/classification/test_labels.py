import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphattn import InputError, KnowledgeGraph
from graphattn.classification import read_labels
from graphattn.files.table import write_table

EX = "http://example.org/"
KG = KnowledgeGraph.from_triples(
    [
        *((EX + name, "rdf:type", EX + "Person") for name in ("ann", "bo", "Zoë")),
        *((name, "near", other) for name, other in [("red", "blue"), ("0", "1"), ("2", "007")]),
        (EX + "Person", "rdfs:subClassOf", EX + "Agent"),
        (EX + "side", "rdfs:domain", EX + "Agent"),
        ("7", "near", "#tag"),
        ("NA", "near", "=1+1"),
    ],
    prefixes={"ex": EX},
)
LABELS = {EX + "ann": "red", EX + "bo": "blue", EX + "Zoë": "red"}
ROWS = "ann,red\nbo,blue\nZoë,red\n"


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        (tmp_path / "labels.csv").write_bytes(text.encode(encoding))
        return read_labels(tmp_path / "labels.csv", KG, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        ROWS,
        "bo,blue\nann,red\nZoë,red",
        "entity,label\n" + ROWS,
        "Person,Team\n" + ROWS,
        "Agent,side\n" + ROWS,
        "who,team 2024\n" + ROWS,
        "\ufeffwho;team\r\n ann ; red\r\n;\r\n\r\nbo;blue;\r\nZoë;red\r\n",
        "Teams\nExported on,Monday\n\n# a note, with a comma\nentity,label\n" + ROWS,
        "# entity,label\n" + ROWS,
        "team\twho\nred\tann\nblue\tbo\nred\tZoë\n",
        "who\tnumber\tteam\nann\t1.0\tred\nbo\t2.0\tblue\nZoë\t3.0\tred\n",
        "who,town,Label Team\nann,Ely,red\nbo,Ely,blue\nZoë,Ely,red\n",
        "Id,Label,genre\nann,Ann A.,red\nbo,Bo B.,blue\nZoë,Z. Z.,red\n",
        ",who,team\n0,ann,red\n1,bo,blue\n2,Zoë,red\n",
        ",0,1\n0,ann,red\n1,bo,blue\n2,Zoë,red\n",
        '"who" "team"\n"1" "ann" "red"\n"2" "bo" "blue"\n"3" "Zoë" "red"\n',
        f"<{EX}ann>,red\nex:bo,blue\nZoe\u0308,red\nann,red\n",
        "entity,label\nann,red\n7,\nentity,label\nbo,blue\nZoë,red\n",
    ],
)
def test_files_as_people_save_them_read_alike(read, text):
    assert read(text) == LABELS


@pytest.mark.filterwarnings("ignore:.*read as Windows-1252")
@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_spreadsheet_encodings_read_alike(read, encoding):
    assert read(ROWS, encoding) == LABELS


@pytest.mark.parametrize("marker", ["NA", "#N/A", "NaN", "NULL"])
def test_marker_of_a_missing_value_is_a_label_with_a_warning(read, marker):
    with pytest.warns(UserWarning, match=f"line 4: '{marker}' is read as a label"):
        assert read(f"{ROWS}7,{marker}\n") == LABELS | {"7": marker}


@pytest.mark.filterwarnings("ignore:.*'nan' is read as a label")
def test_names_and_labels_stay_text(read):
    assert read("007,01\n7,1\nNA,nan\n#tag,1\n") == {
        "007": "01",
        "7": "1",
        "NA": "nan",
        "#tag": "1",
    }


def test_rs_row_numbers_are_known_although_a_label_is_empty(read):
    text = "who,team\n1,ann,red\n2,bo,blue\n3,Zoë,red\n4,7,\n"
    assert read(text, entity_column="who", label_column="team") == LABELS


def test_column_that_is_taken_for_the_labels_by_a_vague_name_is_named(read):
    with pytest.warns(UserWarning, match=r"from column 2 \('type'\), not from 3 \('side'\)"):
        assert read("name,type,side\nann,red,x\nbo,blue,x\nZoë,red,y\n") == LABELS


@pytest.mark.parametrize(("entity", "label"), [("who", "Team"), (3, 2), ("3", "2"), (None, "team")])
def test_columns_are_chosen_by_name_or_number(read, entity, label):
    text = "town,team,who\nEly,red,ann\nEly,blue,bo\nRye,red,Zoë\n"
    assert read(text, entity_column=entity, label_column=label) == LABELS


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no row has both"),
        ("ann\nbo\n", {}, "no row has both"),
        ("entity,label\n", {}, "a header, but no labels"),
        ("who,id,label\nann,1,\nbo,2,\n", {}, "no entity has a label"),
        ("anne,red\nbo,blue\nZoë,red\n", {}, "line 1: 'anne' is not.*Did you mean 'ann'"),
        ("anne,red\nbo,blue\n", {"known_labels": ["red", "blue"]}, "line 1: 'anne' is not"),
        (
            ROWS + "ex:ann,blue\n",
            {},
            "line 4: 'ex:ann' is labelled 'blue' here and 'red' in line 1",
        ),
        (ROWS + "7,Red\n", {}, "line 4: the label 'Red' is 'red' in line 1"),
        (ROWS + "7,red.\n", {}, "line 4: the label 'red.' is 'red' in line 1"),
        (ROWS + "7,\uff52ed\n", {}, "line 4: the label '\uff52ed' is 'red' in line 1"),
        (ROWS + "7,red\u200b\n", {}, "line 4: the label 'red.u200b' is 'red' in line 1"),
        ("ann,d'or\nbo,d\u2019or\nZoë,d'or\n", {}, "line 2: the label .* in line 1"),
        ("ann,x\nbo,1\nZoë,1.0\n7,x\n", {}, "line 3: the label '1.0' is '1' in line 2"),
        (ROWS + ",red\n", {}, "line 4: the entity's cell is empty"),
        (ROWS + "7,red,dark\n", {}, "line 4: this row has 3 cells"),
        ("who,town,team\nann,Ely,red\nbo,Ely,red\n", {}, "'town'.*'team'.*--label-column"),
        ("who,friend,team\nann,bo,x\nbo,ann,x\n", {}, "'who'.*'friend'.*--entity-column"),
        ("who,team\n" + ROWS, {"label_column": "teem"}, "Did you mean 'team'"),
        ("id,entity,label\n0,2,x\n1,0,y\n2,11,x\n7,1,y\n", {}, "line 4: '11' is not"),
        ("a,b,label\n0,2,x\n1,0,y\n2,11,x\n7,1,y\n", {}, "'a'.*'b'.*--entity-column"),
        (ROWS, {"label_column": 0}, "no one column is 0"),
        (ROWS, {"entity_column": 1, "label_column": 1}, "one column"),
    ],
)
def test_doubts_and_faults_are_named(read, text, options, message):
    with pytest.raises(InputError, match=f"labels.csv.*{message}"):
        read(text, **options)


@pytest.mark.parametrize(("name", "separator"), [("out.csv", ","), ("out.tsv", "\t")])
def test_no_written_cell_is_a_formula(tmp_path, name, separator):
    write_table(tmp_path / name, [["=1+1", "@x", "+A1", "-A1", "-1", "a;=1", "é"]])
    text = (tmp_path / name).read_text(encoding="utf-8-sig")
    assert list(csv.reader([text], delimiter=separator)) == [
        ["'=1+1", "'@x", "'+A1", "'-A1", "-1", "a;=1", "é"]
    ]
    assert '"a;=1"' in text


@settings(max_examples=40)
@given(st.text("='+-@,;|\t\n\"é1 ", min_size=1).map(str.strip).filter(bool), st.sampled_from("ct"))
def test_written_labels_read_back(tmp_path_factory, label, kind):
    path = tmp_path_factory.getbasetemp() / f"written.{kind}sv"
    write_table(path, [("entity", "label", "confidence"), ("=1+1", label, "1"), ("7", "x", "1")])
    assert read_labels(path, KG) == {"=1+1": label, "7": "x"}


def test_encoding_names_that_of_the_labels(tmp_path):
    kg = KnowledgeGraph.from_triples([("Müller", "p", "b")])
    (tmp_path / "labels.csv").write_bytes("entity,label\nMüller,groß\n".encode("cp850"))
    assert read_labels(tmp_path / "labels.csv", kg, encoding="cp850") == {"Müller": "groß"}
