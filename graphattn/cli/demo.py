"""``graphattn demo``"""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict

from graphattn.cli.command import Command, Result


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--seed", type=int, default=0, help="fixes the survey and the training")
    parser.add_argument(
        "--quick", action="store_true", help="a tenth of the work: an install check"
    )


def _run(args: Namespace) -> Result:
    from graphattn.demo import speed, terrain

    share = 10 if args.quick else 1
    data = terrain.survey(args.seed)
    errors = terrain.compare(data, steps=300 // share, seed=args.seed)
    timing = speed.time_layers(20_000 // share, 400_000 // share)
    surveyed, speedup = int(data.surveyed.sum()), timing.pyg / timing.graphattn
    pyg_ms, our_ms = 1000 * timing.pyg, 1000 * timing.graphattn
    text = f"""\
Height above the valley floor, on real terrain (Jacksboro fault, Tennessee; grid from matplotlib)
{surveyed:,} points surveyed; error (RMSE) at the {data.num_nodes - surveyed:,} held out:
  mean of the surveyed points             {errors.mean_of_surveyed:6.1f} m
  attention without biases                {errors.without_biases:6.1f} m
  with distance and elevation biases      {errors.with_biases:6.1f} m

One training step of one layer, on {timing.edges:,} edges:
  PyG's TransformerConv                   {pyg_ms:6.0f} ms
  GraphBiasAttention, with a bias         {our_ms:6.0f} ms   {speedup:.1f}x faster"""
    return Result(text, {"rmse": asdict(errors), "seconds": asdict(timing), "speedup": speedup})


DEMO = Command(
    name="demo",
    summary="Train on bundled real data, and time the fused kernel against PyG.",
    example="graphattn demo",
    add_arguments=_add_arguments,
    run=_run,
)
