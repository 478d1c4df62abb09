"""``graphattn classify``: learn from some labelled entities, and label the others."""

from __future__ import annotations

import sys
import warnings
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import add_loading_options, load_graph
from graphattn.cli.output import check_output
from graphattn.errors import InputError, did_you_mean

if TYPE_CHECKING:
    from graphattn.classification import Classification
    from graphattn.kg import KnowledgeGraph

_SHOWN = 10


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="RDF, or TSV or CSV triples")
    add("--labels", required=True, metavar="TRAIN", help="a table of entities and their labels")
    add("--test", metavar="TEST", help="another such table, used only to measure the accuracy")
    add("--entity-column", metavar="C", help="a header, or a number from 1 (default: found)")
    add("--label-column", metavar="C", help="the same, for the labels")
    add("-o", "--output", metavar="OUT", help="write the predictions here, as .tsv or .csv")
    add("--all", action="store_true", help="also predict entities of other classes")
    add("--seed", type=int, default=0, metavar="N", help="one seed gives one result (default: 0)")
    add_loading_options(parser)


def _run(args: Namespace) -> Result:
    from graphattn.classification.api import Task
    from graphattn.classification.labels import read_labels

    if args.output is not None:
        check_output(args.output, [*args.files, args.labels, *filter(None, [args.test])])
        _check_is_table(args.output)
    kg = load_graph(args.files, args)
    columns = {"entity_column": args.entity_column, "label_column": args.label_column}
    train = read_labels(args.labels, kg, **columns, encoding=args.encoding)
    test = {}
    if args.test is not None:
        test = read_labels(
            args.test, kg, **columns, known_labels=train.values(), encoding=args.encoding
        )
    task = Task(kg, train)
    entities = sorted({*task.unlabelled(any_class=args.all), *test})
    if sys.stderr.isatty():
        print(f"Learning from {len(train):,} labels, to predict {len(entities):,}", file=sys.stderr)
    result = task.solve(entities, seed=args.seed)
    _warn_of_new_labels(train, test)
    if args.output is not None:
        result.save(args.output)

    counts = {"labelled": len(train), "labels": len(set(train.values()))}
    counts |= {"predicted": len(entities), "tested": len(test)}
    accuracy = result.accuracy(test) if test else result.validation_accuracy
    source = "test" if test else "cross-validation"
    lines = [f"{name:<12}{count:>12,}" for name, count in counts.items()]
    lines += [
        f"{'accuracy':<12}{accuracy:>12.1%}  ({source})",
        "",
        *_shown(kg, result, args.output),
    ]
    data = {
        "accuracy": accuracy,
        "accuracy_on": source,
        "validation_accuracy": result.validation_accuracy,
        **counts,
        "output": args.output,
        "predictions": [
            {"entity": entity, "label": label, "confidence": result.confidences[entity]}
            for entity, label in result.predictions.items()
        ],
    }
    return Result("\n".join(lines).rstrip(), data)


def _check_is_table(output: str) -> None:
    if Path(output).suffix.lower() not in ("", ".tsv", ".csv", ".txt"):
        raise InputError(f"Predictions are a table, so {output} should end in .tsv or .csv.")


def _warn_of_new_labels(train: dict[str, str], test: dict[str, str]) -> None:
    known = set(train.values())
    if new := sorted(set(test.values()) - known):
        count = sum(label not in known for label in test.values())
        warnings.warn(
            f"{count:,} of the test labels, such as {new[0]!r}, are not among the training labels, "
            f"and count as wrong.{did_you_mean(new[0], known)}",
            stacklevel=1,
        )


def _shown(kg: KnowledgeGraph, result: Classification, output: str | None) -> list[str]:
    from graphattn.cli.terminal import captions

    if not result.predictions:
        return [
            "Nothing to predict: every entity of these classes has a label. --all adds the rest."
        ]
    if output is not None:
        return [f"Wrote {len(result.predictions):,} predictions to {output}."]
    surest = sorted(result.confidences, key=result.confidences.__getitem__, reverse=True)
    shown = surest[:_SHOWN]
    names = captions(kg, kg.entities, shown)
    labels = captions(kg, kg.entities, [result.predictions[entity] for entity in shown])
    lines = [
        f"{result.confidences[entity]:>6.1%}  {name}  {label}"
        for entity, name, label in zip(shown, names, labels, strict=True)
    ]
    if len(surest) > _SHOWN:
        lines.append(f"and {len(surest) - _SHOWN:,} more; -o OUT writes them all.")
    return lines


CLASSIFY = Command(
    name="classify",
    summary="Learn from a table of labelled entities, and predict the labels of the others.",
    example="graphattn classify people.ttl --labels train.tsv --test test.tsv -o predicted.csv",
    add_arguments=_add_arguments,
    run=_run,
)
