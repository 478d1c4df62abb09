"""``graphattn classify``: learn from some labelled entities, and label the others."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any

from graphattn import classification, render
from graphattn.classification.labels import LabelTable, read_label_table
from graphattn.cli.loading import check_output, given, load_graph
from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.showing import captions
from graphattn.render import Result

if TYPE_CHECKING:
    from graphattn.classification import Classification

_SHOWN, _REASON_WIDTH = 10, 160


def classify(args: Namespace) -> Result:
    _check_arguments(args)
    loaded = load_graph(args.files, args) if args.files else None
    classifier = None if args.model is None else classification.Classifier.load(args.model)
    kg: Any = classifier.kg if classifier and loaded is None else loaded

    tables: dict[str, LabelTable] = {}
    train = classifier.labels if classifier else {}
    for role, path in (("labels", args.labels), ("test", args.test)):
        if path is not None:
            columns = args.entity_column, args.label_column
            tables[role] = read_label_table(path, kg, *columns, train.values(), args.encoding)
            train = train or tables[role].labels
    test = tables["test"].labels if "test" in tables else {}
    asked = {*test, *(kg.entities[kg.entities.index(name)] for name in args.explain)}

    if classifier:
        entities = sorted({*classifier.unlabelled(loaded, any_class=args.all), *asked})
        result = classifier.predict(loaded, entities=entities)
    else:
        from graphattn.classification.api import Task  # After the checks: torch is slow to load.

        task = Task(kg, train, **given(args, "min_truth"))
        entities = sorted({*task.unlabelled(any_class=args.all), *asked})
        if sys.stderr.isatty():
            note = f"Learning from {len(train):,} labels, to predict {len(entities):,}"
            print(note, file=sys.stderr)
        result = task.solve(entities, seed=args.seed)
    _warn_of_new_labels(train, test)
    if args.output is not None:
        result.save(args.output)
    if args.save is not None:
        result.classifier.save(args.save)
    return _report(kg, result, tables, args)


def _report(
    kg: KnowledgeGraph, result: Classification, tables: dict[str, LabelTable], args: Namespace
) -> Result:
    train, test = result.classifier.labels, tables["test"].labels if "test" in tables else {}
    counts = {"labelled": len(train), "labels": len(set(train.values()))}
    counts |= {"predicted": len(result.predictions), "tested": len(test)}
    accuracy = result.accuracy(test) if test else result.validation_accuracy
    source = "test" if test else "cross-validation"
    explained = [result.explain(entity) for entity in args.explain]

    read = [
        f"{getattr(args, role)}: entities in column {t.entity_column}, labels in {t.label_column}"
        for role, t in tables.items()
    ]
    numbers = counts | ({"read off": len(result.read_off)} if result.read_off else {})
    notes = {
        "read off": "" if test else "(the accuracy is for the others)",
        "accuracy": f"({source})",
    }
    table = render.counts({**numbers, "accuracy": f"{accuracy:.1%}"}, **notes)
    shown = [*map(str, explained)] or _shown(kg, result, args.output)
    saved = f"Saved the classifier in {args.save}." * (args.save is not None)
    data = {
        "accuracy": accuracy,
        "accuracy_on": source,
        "validation_accuracy": result.validation_accuracy,
        **counts,
        "read_off": len(result.read_off),
        "columns": {role: [t.entity_column, t.label_column] for role, t in tables.items()},
        "output": args.output,
        "saved": args.save,
        "predictions": [why.to_dict() for why in (result.reasons() if args.json else ())],
        "explained": [why.to_dict() for why in explained],
    }
    return Result([*read, table, Result([*shown, saved])], data)


def _check_arguments(args: Namespace) -> None:
    """Before the work, so that a mistake does not waste it."""
    if not args.files and args.model is None:
        raise InputError("There is no graph to learn from. Name its FILE.")
    if args.model is not None and args.min_truth is not None:
        raise InputError("A saved classifier keeps the --min-truth of its training. Leave it out.")
    if args.output is not None:
        check_output(args.output, [*args.files, *filter(None, [args.labels, args.test])])
        if Path(args.output).suffix.lower() not in ("", ".tsv", ".csv", ".txt"):
            raise InputError(
                f"Predictions are a table, so {args.output} should end in .tsv or .csv."
            )
    if args.save is not None:
        from graphattn.classification.storage import ARCHIVE

        folder = ARCHIVE.check_writable(args.save)
        if args.output is not None and folder.is_relative_to(Path(args.output).resolve()):
            raise InputError("-o is a file and --save is a folder. Give them different names.")


def _warn_of_new_labels(train: dict[str, str], test: dict[str, str]) -> None:
    known = set(train.values())
    if new := sorted(set(test.values()) - known):
        count = sum(label not in known for label in test.values())
        warnings.warn(
            f"{count:,} of the test labels, such as {new[0]!r}, are not among the training labels, "
            f"and count as wrong.{did_you_mean(new[0], known)}",
            stacklevel=1,
        )


def _shown(kg: KnowledgeGraph, result: Classification, output: str | None) -> list[Any]:
    if not result.predictions:
        return [
            "Nothing to predict: no unlabelled entity is in these classes. --all adds the rest."
        ]
    if output is not None:
        return [f"Wrote {len(result.predictions):,} predictions to {output}."]
    surest = sorted(result.confidences, key=result.confidences.__getitem__, reverse=True)
    shown = surest[:_SHOWN]
    names = captions(kg, kg.entities, shown)
    labels = captions(kg, kg.entities, [result.predictions[entity] for entity in shown])
    rows = []
    for why, name, label in zip(result.reasons(shown, top=1), names, labels, strict=True):
        edges = ", ".join(why.rules[0].edges if why.rules else why.edges)
        reason = edges and f"by {shorten(edges, _REASON_WIDTH, placeholder=' ...')}"
        rows.append((result.confidences[why.entity], name, label, reason))
    columns = {"confidence": "{:>6.1%}", "entity": "{}", "label": "{}", "reason": "{}"}
    more = f"and {len(surest) - _SHOWN:,} more; -o OUT writes them all."
    return [render.Table(columns, rows), more * (len(surest) > _SHOWN)]
