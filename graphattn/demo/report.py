"""Runs the experiments, and words the results for a terminal, a script and a page."""

import base64
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from matplotlib.figure import Figure
from torch_geometric.data import Data

from graphattn import viz
from graphattn.bias import EdgeBias
from graphattn.demo import links, speed, terrain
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
    def errors(self) -> dict[str, float]:
        """In metres, at the held-out points."""
        return dict(
            mean_of_surveyed=terrain.error_of_the_mean(self.data),
            without_biases=self.plain.error,
            with_biases=self.biased.error,
        )

    @property
    def speedup(self) -> float:
        return self.timing.pyg / self.timing.graphattn

    def to_dict(self) -> dict[str, Any]:
        return dict(
            rmse=self.errors,
            edges=self.timing.edges,
            seconds=dict(graphattn=self.timing.graphattn, pyg=self.timing.pyg),
            speedup=self.speedup,
            umls=self.links.metrics,
            suggestions=[each._asdict() for each in self.links.suggestions],
            prediction=self.links.why.to_dict(),
        )

    def __str__(self) -> str:
        surveyed, errors = int(self.data.surveyed.sum()), self.errors
        suggested = "\n".join(
            f"  {p:.3f}  {relation}({head}, {tail}){'  [held out]' * held_out}"
            for (head, relation, tail, p), held_out in self.links.shown
        )
        pyg_ms, our_ms = 1000 * self.timing.pyg, 1000 * self.timing.graphattn
        return f"""\
Height above the valley floor, on real terrain ({_TERRAIN_CREDIT})
{surveyed:,} points surveyed; error (RMSE) at the {self.data.num_nodes - surveyed:,} held out:
  mean of the surveyed points             {errors["mean_of_surveyed"]:6.1f} m
  attention without biases                {errors["without_biases"]:6.1f} m
  with distance and elevation biases      {errors["with_biases"]:6.1f} m

One training step of one layer, on {self.timing.edges:,} edges:
  PyG's TransformerConv                   {pyg_ms:6.0f} ms
  GraphBiasAttention, with a bias         {our_ms:6.0f} ms   {self.speedup:.1f}x faster

Missing facts in a medical graph ({links.CREDIT})
{textwrap.fill(self.links.summary, 100)}
{suggested}

{self.links.why}"""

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
