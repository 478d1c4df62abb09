"""The evidence benchmark, on made-up data whose answer is known."""

import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch
from torch_geometric.nn import TransformerConv

from graphattn import GraphBiasAttention
from tests.datasets.samples import write_aifb, write_esol, write_stations


@pytest.fixture
def evidence(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return import_module("evidence")


@pytest.fixture
def printed(evidence, tmp_path, monkeypatch, capsys):
    """Runs the script, and gives the cells of each row by its name."""

    def run(task, *options):
        arguments = ["--only", task, "--data", tmp_path, "--seeds", 2, *options]
        monkeypatch.setattr(sys, "argv", ["evidence.py", *map(str, arguments)])
        evidence.main()
        rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()]
        return {name: cells for name, *cells in rows}

    return run


def mean_of(cells):
    return float(cells[-1].split()[0])


def test_only_rows_that_see_the_relation_find_the_group(printed, tmp_path):
    write_aifb(tmp_path)
    rows = printed("aifb")
    assert mean_of(rows["Commonest group"]) == 50
    assert mean_of(rows["No bias"]) > 30
    assert mean_of(rows["Relation bias"]) == mean_of(rows["GATv2Conv, features"]) == 0
    assert rows["Relation bias, against none"][-1] == "2 of 2"


def test_resumed_study_trains_nothing_twice(evidence, printed, tmp_path, monkeypatch):
    write_stations(tmp_path)
    options = "--steps", 1, "--resume", tmp_path / "runs.jsonl"
    rows = printed("stations", *options)
    # The made-up readings fall by just that much, and are rounded to a tenth.
    assert mean_of(rows["Inverse-distance mean, corrected by 6.5 °C per km"]) < 0.05
    assert mean_of(rows["Inverse-distance mean"]) > 2
    monkeypatch.delattr(evidence, "train")
    assert printed("stations", *options) == rows


def test_held_out_readings_reach_no_input(evidence, tmp_path):
    stations = evidence.evidence_stations
    data = stations.load(write_stations(tmp_path))
    before = stations.split(data, 0, "features")
    data.tmax[torch.cat(stations.parts(data, 0)[1:3])] += 50
    after = stations.split(data, 0, "features")
    assert torch.equal(after.train[0].y, before.train[0].y)
    for old, new in ((before.validation, after.validation), (before.test, after.test)):
        assert torch.equal(new.x, old.x)
        torch.testing.assert_close(new.y, old.y + 50)
    assert after.train[0].hops[0].edge_attr[:, 0].min() > 0  # No station is its own neighbour.


def test_peers_get_the_distance_and_the_bond_that_the_biases_get(evidence, tmp_path):
    molecules = evidence.evidence_esol.load(write_esol(tmp_path, [("C=CC#N", 0)]))
    [hop, _] = evidence.evidence_esol.batch(molecules, [0], "features").hops
    features = dict(zip(map(tuple, hop.edge_index.t().tolist()), hop.edge_attr, strict=True))
    assert features[2, 3].tolist() == [0, 1, 0, 0, 0, 0, 1, 0]  # One hop, and a triple bond.
    assert features[0, 3].tolist() == [0, 0, 0, 1, 0, 0, 0, 0]


def test_transformer_conv_is_our_layer_with_the_bias_off(evidence, tmp_path):
    task, row = evidence.TASKS["esol"], import_module("evidence_protocol").Row
    molecules = task.load(write_esol(tmp_path, [("C" * n + "=O", -n / 2) for n in range(1, 21)]))
    split = task.split(molecules, 0, "features")
    ours, peer = (
        evidence.train(row(layer, "features"), split, 0, 0.003, task.budget._replace(steps=30))
        for layer in (GraphBiasAttention, TransformerConv)
    )
    assert ours == pytest.approx(peer, rel=1e-3)
    assert ours.test_score < task.baselines(molecules, 0)["Training mean"] / 2


def test_paired_interval_is_students(evidence):
    # The standard error is sqrt(2.5 / 5), and a table gives t = 2.776 for 4 degrees of freedom.
    assert evidence.paired([-3, -2, -1, 0, 1], 2) == ["-1.00", "-2.96 to +0.96", "3 of 5"]
