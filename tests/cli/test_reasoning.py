import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from graphattn import Rules
from graphattn.cli import main
from graphattn.reasoning import LinkPredictor, evaluate, train
from graphattn.reasoning.running.progress import Progress
from tests.reasoning.families import family_rows, trained, write


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that has family.tsv and its model."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "family.tsv", family_rows())
    trained().save("model")

    def run(command, status=0):
        assert main(command.split()) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in command else out + err

    return run


def test_mined_file_goes_back_into_training(run):
    listed = run("mine family.tsv -o mined.pl --top 2 --json")["rules"]
    assert [each["rule"] for each in listed] == list(map(str, Rules.load("mined.pl")))
    report = run("train family.tsv --rules mined.pl --no-mine --steps 2 -o model --json")
    assert (report["own_rules"], report["mined_rules"], report["steps"]) == (len(listed), 0, 2)
    assert "% your rule" in run("explain model p0 parent p0_0")


def test_mine_without_output_prints_a_rules_file(run, capsys):
    main(["mine", "family.tsv", "--top", "1", "--min-confidence", "1"])
    text = capsys.readouterr().out
    assert "parent(X, Y) :- child(Y, X).  % support" in text
    assert len(Rules.parse(text)) == 3


def test_train_shows_progress_and_never_opens_test(run, tmp_path):
    write(tmp_path / "data" / "train.txt", family_rows(families=3))
    (tmp_path / "data" / "test.txt").write_bytes(b"\0\1 not a graph")
    text = run("train data --steps 2 -o other")
    assert "attention: step 2" in text
    assert "Wrote the best model to other." in text


def test_evaluate_splits_a_file_as_training_did(run):
    assert run("evaluate model family.tsv --json") == evaluate(trained(), "family.tsv")
    run("train family.tsv --steps 1 --seed 5 -o model")
    assert LinkPredictor.load("model").report["seed"] == 5
    assert "hits@10" in run("evaluate model family.tsv")


def test_predict_marks_known_facts(run):
    answers = run("predict model --tail p0_0 --relation parent --top 3 --json")["answers"]
    assert answers[0] == dict(rank=1, entity="p0", score=1.0, known=True, label=None)
    assert [answer["known"] for answer in answers] == [True, False, False]
    assert "known  p0\n" in run("predict model --tail p0_0 --relation parent")
    assert "known" not in run("predict model --tail p0_0 --relation parent --new")
    assert "--new" in run("predict model --tail p0_0 --relation parent --top 1")


def test_another_graph_is_asked_and_explained(run, tmp_path):
    rows = [("ann", "parent", "bo"), ("bo", "parent", "cy"), ("ann", "owes", "cy")]
    write(tmp_path / "new.tsv", rows)
    text = run("predict model --head ann --relation grandparent --graph new.tsv")
    assert text.splitlines()[1].endswith(" cy")
    assert "graphattn predict: warning: Ignoring" in text
    why = run("explain model ann grandparent cy --graph new.tsv --json")
    assert why["triples"] == [list(row) for row in rows[:2]]
    assert "ann -parent-> bo -parent-> cy" in run(
        "explain model ann grandparent cy --graph new.tsv"
    )


def test_predict_shows_labels(run, tmp_path):
    (tmp_path / "new.ttl").write_text(
        "<urn:graphattn:Q1> <urn:graphattn:parent> <urn:graphattn:Q2> ."
        '<urn:graphattn:Q2> <http://schema.org/name> "Bo Peep" .'
    )
    assert "known  Q2 (Bo Peep)\n" in run(
        "predict model --head Q1 --relation parent --graph new.ttl"
    )


def test_predict_gives_the_question_in_full_names(run, tmp_path):
    rows = [[f"http://example.org/{name}" for name in row] for row in family_rows(families=3)]
    write(tmp_path / "iris.tsv", rows)
    run("train iris.tsv --steps 1 -o other")
    asked = run("predict other --tail p0_0 --relation parent --json")
    question = [asked[key] for key in ("head", "relation", "tail")]
    assert question == [None, "http://example.org/parent", "http://example.org/p0_0"]


def test_mine_does_not_write_over_a_part_of_the_data(run, tmp_path):
    for name in ("train.txt", "test.txt"):
        write(tmp_path / "data" / name, family_rows())
    assert "would be lost" in run("mine data -o data/test.txt", status=2)


def test_control_characters_do_not_reach_the_terminal(run, tmp_path):
    write(tmp_path / "new.tsv", [("ann", "parent", "\x1b[2J"), ("\x1b[2J", "parent", "cy")])
    assert "\x1b" not in run("predict model --head ann --relation parent --graph new.tsv")
    assert "\x1b" not in run("explain model ann grandparent cy --graph new.tsv")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere.tsv -o other", "not a file, a folder or one of the bundled sets"),
        ("train family.tsv -o family.tsv", "is a file"),
        ("train family.tsv -o .", "current folder"),
        ("train family.tsv -o family.tsv/model", "not a writable folder"),
        ("train family.tsv -o other --minutes -1", "--minutes is -1"),
        ("train family.tsv -o other --rules nowhere.pl", "nowhere.pl"),
        (f"train family.tsv -o other --rules {os.devnull}", "holds no rules"),
        ("mine family.tsv -o family.tsv", "would be lost"),
        ("mine family.tsv -o other.ttl", "end it in .pl"),
        ("evaluate family.tsv model", "not a model folder"),
        ("predict model --head p0 --relation parnet", "Did you mean 'parent'"),
        ("explain model p0 parent phoby1", "Did you mean 'phobby"),
    ],
)
def test_mistake_exits_with_one_message(run, command, message):
    (line,) = run(command, status=2).splitlines()
    assert message in line


def test_ctrl_c_before_attention_learns_keeps_the_earlier_model(run, monkeypatch):
    monkeypatch.setattr(Progress, "update", lambda *_: signal.raise_signal(signal.SIGINT))
    assert "model is unchanged" in run("train family.tsv -o model", status=130)
    assert LinkPredictor.load("model").report == trained().report


def test_ctrl_c_while_saving_lets_it_finish(run, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    assert "Wrote the best model" in run("train family.tsv --steps 1 -o model")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_saves_the_model(tmp_path):
    data = write(tmp_path / "family.tsv", family_rows())
    command = [sys.executable, "-m", "graphattn", "train", data, "-o", tmp_path / "model"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("attention"))
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0
    assert LinkPredictor.load(tmp_path / "model").report["stopped"] == "interrupted"


def test_torchrun_trains_one_model_in_two_processes(tmp_path):
    data = write(tmp_path / "family.tsv", family_rows(families=4))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    arguments = ["-m", "graphattn", "train", data, "--steps=5", "-o", tmp_path / "model", "--json"]
    done = subprocess.run(
        [sys.executable, "-m", *launcher.split(), *arguments], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["steps"] == 5
    together, alone = LinkPredictor.load(tmp_path / "model"), train(data, steps=5)
    question = dict(head="p0", relation="likes")
    assert together.predict(**question) != alone.predict(**question)
