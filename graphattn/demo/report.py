"""Runs the experiments, and words the results for a terminal, a script and a page."""

import base64
import textwrap
from dataclasses import dataclass
from pathlib import Path

import torch
from matplotlib.figure import Figure
from torch_geometric.data import Data

from graphattn import viz
from graphattn.bias import EdgeBias
from graphattn.demo import links, speed, terrain
from graphattn.reasoning.report import data_of
from graphattn.render import Result, Table
from graphattn.viz.canvas import png
from graphattn.viz.page import write_page

_TERRAIN_CREDIT = "Jacksboro fault, Tennessee; grid from matplotlib"


@dataclass(frozen=True)
class Report:
    data: Data
    plain: terrain.Fit
    biased: terrain.Fit
    timing: speed.Timing
    links: links.Links

    @property
    def errors(self) -> Table:
        """Each model's error at the held-out points."""
        rows = [
            ("mean of the surveyed points", terrain.error_of_the_mean(self.data)),
            ("attention without biases", self.plain.error),
            ("with distance and elevation biases", self.biased.error),
        ]
        return Table({"model": "{:<38}", "error": "{:6.1f} m"}, rows, margin=2)

    @property
    def times(self) -> Table:
        rows = [
            ("PyG's TransformerConv", 1000 * self.timing.pyg),
            ("GraphBiasAttention, with a bias", 1000 * self.timing.graphattn),
        ]
        return Table({"layer": "{:<38}", "time": "{:6.0f} ms"}, rows, margin=2)

    @property
    def speedup(self) -> float:
        return self.timing.pyg / self.timing.graphattn

    @property
    def shown(self) -> Result:
        surveyed, timing, found = int(self.data.surveyed.sum()), self.timing, self.links
        held_out = self.data.num_nodes - surveyed
        errors = Result(
            [f"{surveyed:,} points surveyed; RMSE at the {held_out:,} held out:", self.errors],
            title=f"Height above the valley floor, on real terrain ({_TERRAIN_CREDIT})",
        )
        times = Result(
            [self.times, f"  {self.speedup:.1f}x faster"],
            title=f"One training step of one layer, on {timing.edges:,} edges:",
        )
        missing = Result(
            [textwrap.fill(found.summary, 100), found.table],
            title=f"Missing facts in a medical graph ({links.CREDIT})",
        )
        asked = Result(
            [f"ask --query '{links.QUESTION}'", found.answers_table],
            title=f"A question of two hops: {links.IN_WORDS}",
        )
        keys = ("mean_of_surveyed", "without_biases", "with_biases")
        data = dict(
            rmse={key: error for key, (_, error) in zip(keys, self.errors.rows, strict=True)},
            edges=timing.edges,
            seconds=dict(graphattn=timing.graphattn, pyg=timing.pyg),
            speedup=self.speedup,
            umls=found.metrics,
            suggestions=[each._asdict() for each in found.suggestions],
            prediction=found.why.to_dict(),
            answers=list(map(data_of, found.answers)),
        )
        return Result(
            [errors, times, missing, str(found.why), asked, str(found.why_answered)], data
        )

    def save_page(self, path: Path) -> None:
        node = roughest_point(self.data)
        fits = (self.plain, self.biased)
        into = self.data.edge_index[1] == node
        heaviest = max(float(fit.attention[1][into].mean(1).max()) for fit in fits)
        options = dict(node=node, head="mean", max_weight=heaviest, **terrain.ground())
        biases = [each for each in self.biased.model.modules() if isinstance(each, EdgeBias)]
        write_page(
            path,
            "demo/page.html",
            report=self,
            credits=dict(terrain=_TERRAIN_CREDIT, links=links.CREDIT),
            question=dict(words=links.IN_WORDS, query=links.QUESTION),
            maps=[_inline(viz.plot_map(fit.attention, self.data.pos, **options)) for fit in fits],
            curves=[_inline(viz.plot_bias(bias)) for bias in biases],
        )


def run(*, seed: int, quick: bool) -> Report:
    share = 10 if quick else 1
    data = terrain.survey(seed)
    plain, biased = terrain.compare(data, steps=300 // share, seed=seed)
    timing = speed.time_layers(20_000 // share, 400_000 // share)
    return Report(data, plain, biased, timing, links.complete())


def roughest_point(data: Data) -> int:
    """The held-out point whose surveyed neighbours differ most from it in elevation, in sum."""
    source, target = data.edge_index
    climbs = (data.elevation[source] - data.elevation[target]).abs()
    total = torch.zeros(data.num_nodes).index_add(0, target, climbs)
    return int(total.masked_fill(data.surveyed, 0).argmax())


def _inline(figure: Figure) -> str:
    return "data:image/png;base64," + base64.b64encode(png(figure, dpi=150)).decode()
