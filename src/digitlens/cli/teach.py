"""`digitlens teach`."""

import shlex
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from digitlens.cli.arguments import parse_region
from digitlens.cli.console import print_status, show_progress
from digitlens.errors import UsageError


def teach(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help="Path of the fine-tuned model.")],
    labelled: Annotated[
        list[Path] | None,
        Argument(
            metavar="[LABELLED...]",
            help="Directories with a truth.tsv, or images and pages with a .gt.txt, .txt or .csv beside or after them.",
        ),
    ] = None,
    from_run: Annotated[
        Path | None, Option(metavar="DIR", help="Learn from this run's corrected, confirmed and safest values instead.")
    ] = None,
    form: Annotated[
        Path | None, Option(metavar="FILE", help="LABELLED are sheets of known values for pages of this form.")
    ] = None,
    region: Annotated[
        str | None, Option(metavar="LEFT,TOP,WIDTH,HEIGHT", help="The transcriptions cover only these pixels.")
    ] = None,
    seconds: Annotated[float, Option(metavar="N", help="Time limit for the whole job.")] = 90,
    steps: Annotated[
        int | None, Option(min=1, metavar="N", help="Train for this many steps instead, for a repeatable result.")
    ] = None,
    model: Annotated[
        Path | None, Option("--model", "-m", metavar="FILE", help="Start from this fine-tuned model.")
    ] = None,
    exact: Annotated[bool, Option("--exact", help="If no label has a point or comma, the images have none.")] = False,
    include_test: Annotated[bool, Option("--include-test", help="Also train on rows whose split is 'test'.")] = False,
    seed: Annotated[int, Option(metavar="N", help="Seed for the validation split and training order.")] = 0,
) -> None:
    """Fine-tune the reader on your own labelled images, or on the results of a run."""
    if from_run and (labelled or form or region or exact or include_test):
        raise UsageError("--from-run takes its labels from the run, so it cannot be combined with other labels")
    if not (from_run or labelled):
        raise UsageError("give LABELLED images, or --from-run with the output directory of a run")
    if from_run:
        from digitlens.batch.teaching import teach_from_run

        fine_tune = partial(teach_from_run, from_run)
    else:
        from digitlens.teaching.teach import teach as teach_from_labels

        box = parse_region(region) if region else None
        fine_tune = partial(
            teach_from_labels, labelled or [], include_test=include_test, exact=exact, form=form, region=box
        )

    with show_progress("Teaching", 100) as advance:
        report = fine_tune(
            output,
            seconds=seconds,
            steps=steps,
            base_model=model,
            seed=seed,
            on_progress=lambda stage, fraction: advance(
                completed=round(100 * fraction), description=stage.capitalize()
            ),
            on_skip=lambda skipped: print_status(f"Skipped {skipped}"),
        )
    print(report)
    print_status(
        f"Read with: digitlens read --model {shlex.quote(report.model)}{' --words' * report.has_words} PATH..."
    )
    if report.preserved_model or any(skipped.failed for skipped in report.skipped):
        raise Exit(1)
