import itertools
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.progress import Progress
from graphattn.reasoning import LinkPredictor, train
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.limits import Limit, limit_of
from graphattn.reasoning.machine import Team
from graphattn.reasoning.model import untrained
from graphattn.reasoning.network.pretrained import new_network, pretrained_network
from graphattn.reasoning.splits.splitting import link_splits
from graphattn.reasoning.training import fitting
from graphattn.reasoning.training.stages import Training
from tests.reasoning.families import family, family_rows, named, random_graph, write

MEETINGS = [
    (f"e{a}", "meets", f"e{b}") for a in range(40) for b in range(40) if (a + 1) % 5 == b % 5
] + [("_:b0", "meets", "e2")]


def weights(model, folder):
    model.save(folder)
    return (folder / "weights.safetensors").read_bytes()


def test_one_seed_gives_one_model_in_any_row_order(tmp_path):
    rows = family_rows(families=4)
    first, second = write(tmp_path / "a.tsv", rows), write(tmp_path / "b.tsv", rows[::-1])
    state = torch.get_rng_state()
    results = [
        weights(train(path, seed=seed, steps=4), tmp_path / "model")
        for path, seed in ((first, 3), (second, 3), (first, 4))
    ]
    assert results[0] == results[1] != results[2]
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize("whole_pairs", [False, True])
def test_batches_hide_what_they_ask_in_both_directions(whole_pairs):
    graph = random_graph(0, triples=200)
    batches = fitting.epochs(graph, np.random.default_rng(0), whole_pairs=whole_pairs)
    for statistics, queries, _ in itertools.islice(batches, 30):
        assert graph.holds(queries).all()
        assert not statistics.graph.holds(queries).any()


@pytest.mark.parametrize("best", [0, 2], ids=["the pretrained", "later"])
def test_idle_validation_ends_training_with_the_best_weights(monkeypatch, best):
    monkeypatch.setattr(fitting, "_STEPS_BETWEEN_CHECKS", (2, 2))
    graph, network, seen = random_graph(0), pretrained_network(3), []

    def validate(checked):
        seen.append(checked(Statistics(graph), graph.triples).dense())
        return 0.9 if len(seen) == best + 1 else 0.1

    batches = fitting.epochs(graph, np.random.default_rng(0), whole_pairs=False)
    limit, quiet = limit_of(None, 999), Progress("", False)
    steps = fitting.fit_network(network, batches, validate, limit, Team(), quiet)
    assert steps == 2 * (best + fitting._PATIENCE)
    assert np.array_equal(network(Statistics(graph), graph.triples).dense(), seen[best])


def test_training_ends_within_its_time():
    ticks = itertools.count()
    limit = Limit(0, 300, clock=lambda: next(ticks))
    splits = link_splits(family(families=4))
    training = Training(splits, untrained(Rules()), 0, torch.device("cpu"), Team(), False)
    report = training.run(limit).report
    assert report["stopped"] == "time"
    assert report["steps"] > 0
    assert 250 < report["seconds"] <= 303


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("stage", ["rules", "embeddings", "attention"])
def test_signal_at_any_stage_returns_a_model(stage, number, monkeypatch):
    def update(self, done, note):
        if self._stage == stage:
            signal.raise_signal(number)

    monkeypatch.setattr(Progress, "update", update)
    before = signal.getsignal(number)
    model = train(family(families=4), steps=20)
    assert model.report["stopped"] == "interrupted"
    assert len(model.predict(head="p0", relation="parent")) == 10
    assert signal.getsignal(number) is before


def test_a_limit_that_allows_no_learning_is_pointed_out():
    with pytest.warns(UserWarning, match="Time ran out after only 0 steps"):
        train(family(families=2), minutes=1e-6)


@pytest.fixture(scope="module")
def embedded(tmp_path_factory):
    """Who meets whom depends on hidden teams, which a random network cannot tell."""
    folder = tmp_path_factory.mktemp("embedded")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("graphattn.reasoning.training.stages.pretrained_network", new_network)
        patch.setattr(fitting, "fit_network", lambda *_: 0)
        train(KnowledgeGraph.from_triples(MEETINGS), mine=False, steps=12).save(folder)
    return LinkPredictor.load(folder)


def test_embeddings_are_kept_where_they_help_and_new_entities_do_without(embedded):
    model, rows = embedded, MEETINGS
    assert model.report["embeddings"]
    grown = model.on(KnowledgeGraph.from_triples([*rows[1:], ("a new one", "meets", "e1")]))
    assert grown.predict(head="e0", relation="meets", known=False)[0].entity == "e1"
    assert grown.explain(*rows[0]).sources["embeddings"] > 0
    assert "embeddings" not in grown.explain("a new one", "meets", "e6").sources
    answers = grown.predict(head="e0", relation="meets", top=99, known=False)
    assert {a.entity: a.score for a in answers}["a new one"] > 0


def test_names_that_another_graph_uses_again_get_no_embeddings(embedded):
    rows = [(f"e{a}", "meets", f"e{(a + 2) % 40}") for a in range(40)]
    other = embedded.on(KnowledgeGraph.from_triples(rows))
    assert "embeddings" not in other.explain("e0", "meets", "e1").sources


def test_blank_nodes_get_no_embeddings(embedded):
    assert "embeddings" not in embedded.explain("_:b0", "meets", "e7").sources


def test_embeddings_that_do_not_help_are_dropped(monkeypatch):
    fit = fitting.fit_embeddings
    monkeypatch.setattr(
        fitting,
        "fit_embeddings",
        lambda *args: (found := fit(*args))._replace(entities=torch.randn_like(found.entities)),
    )
    assert not train(family(), steps=2).report["embeddings"]


def test_validation_triples_that_are_in_train_are_left_out():
    splits = link_splits(family(families=4))
    leaky = replace(splits, valid=np.vstack([splits.valid, splits.train[:2]]))
    with pytest.warns(UserWarning, match="2 validation triples that are also in train"):
        assert train(leaky, steps=1).report["validation_queries"] == 2 * len(splits.valid)
    with (
        pytest.warns(UserWarning, match="also in train"),
        pytest.raises(InputError, match="no validation"),
    ):
        train(replace(splits, valid=splits.train[:2]), steps=1)


def test_model_of_one_file_knows_all_of_it():
    assert named(train(family(families=2), steps=1).graph) == set(family_rows(families=2))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(minutes=0), "minutes is 0"),
        (dict(minutes=float("nan")), "minutes is nan"),
        (dict(steps=0), "steps is 0"),
        (dict(seed=-1), "seed is -1"),
        (dict(device="cuda:99"), "this machine has 'cpu'"),
        (dict(device="fast"), "this machine has 'cpu'"),
        (dict(rules="family.pl"), "Rules.load"),
        (dict(rules=Rules.parse("0.5 :: child(X, Y) :- parnet(Y, X).")), "Did you mean 'parent'"),
    ],
)
def test_bad_option_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        train(family(), **options)


def test_data_and_ontology_need_no_merging(tmp_path):
    data = write(tmp_path / "data.tsv", family_rows(families=2))
    schema = write(tmp_path / "schema.tsv", [("parent", "rdfs:subPropertyOf", "kin")])
    assert train([data, schema], steps=1).score([("p0", "kin", "p0_0")]) == [1]


def test_default_device_of_torch_is_not_used():
    with torch.device("meta"):
        model = train(family(families=2), steps=1, device="cpu")
        assert 0 < model.explain("p0", "parent", "p0_0").probability < 1


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_model_from_a_gpu_answers_alike_on_the_cpu(tmp_path):
    model = train(family(), steps=20, device="cuda")
    model.save(tmp_path / "model")
    on_cpu = LinkPredictor.load(tmp_path / "model", device="cpu")
    scores = [m.explain("p0", "parent", "p0_0").score for m in (model, on_cpu)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
