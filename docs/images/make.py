"""Makes the manual's images again: ``python docs/images/make.py``. It needs Chromium on PATH."""

import re
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import torch
from PIL import Image
from playwright.sync_api import sync_playwright

from graphattn import EdgeBias, ElevationBias, GraphBiasAttention, viz
from graphattn.demo.terrain import ground

HERE = Path(__file__).resolve().parent


def run_the_page():
    """The page's own code writes its figures, and why.html."""
    page = (HERE.parent / "pictures.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), {})


def photograph_the_report():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport=dict(width=860, height=600))
        page.goto(Path("why.html").resolve().as_uri())
        page.screenshot(path="report.png", full_page=True)


class Near(EdgeBias):
    def forward(self, pos_i, pos_j):
        return -(pos_i - pos_j).square().sum(1) / 2


def draw_the_terrain():
    """Three cells of the real grid attend to all around them, through the biases alone."""
    place = ground()
    (rows, columns), (_, east, _, north) = place["terrain"].shape, place["extent"]
    row, column = torch.cartesian_prod(torch.arange(140, 222), torch.arange(108, 238)).t()
    pos = torch.stack([(column + 0.5) * east / columns, north - (row + 0.5) * north / rows], 1)
    stars = torch.cdist(torch.tensor([[12.7, 14.8], [10.3, 16.9], [15.9, 16.2]]), pos).argmin(1)
    edge_index = torch.cartesian_prod(torch.arange(len(pos)), stars).t()
    edge_index = edge_index[:, pos[edge_index].diff(dim=0)[0].norm(dim=1) < 3.5]
    inputs = dict(pos=pos, elevation=place["terrain"][row, column], return_attention_weights=True)
    panels = {
        "With a bias for distance": [Near()],
        "With biases for distance and elevation": [Near(), ElevationBias(1, 70, penalize="both")],
    }
    layers = (GraphBiasAttention(1, 1, biases=biases, strict=False) for biases in panels.values())
    weights = [layer(torch.ones(len(pos), 1), edge_index, **inputs)[1][1] for layer in layers]
    attention = (edge_index, torch.cat(weights, 1))  # Each layer's weights stand in for a head's.
    figure = viz.plot_map(attention, pos, node=stars, max_weight=0.003, **place)
    for ax, title in zip(figure.axes, panels, strict=False):
        ax.set(title=title, xlim=(8.2, 17.6), ylim=(11.6, 18.8))
    figure.set_size_inches(10, 3.9)
    figure.savefig("terrain.png", dpi=110)


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        draw_the_terrain()
        run_the_page()
        photograph_the_report()
        for path in Path().glob("*.png"):  # With a palette, each stays under 100 kB.
            small = Image.open(path).convert("RGB").quantize(200, Image.Quantize.MAXCOVERAGE)
            small.save(HERE / path.name, optimize=True)


if __name__ == "__main__":
    main()
