"""`digitlens train`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from digitlens import recipes
from digitlens.cli import common_options as common_options
from digitlens.cli.console import print_status
from digitlens.errors import UsageError


def train(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="One of the recipes listed above.")],
    source: common_options.Data = "digits",
    *,
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")],
    settings: common_options.Settings = None,
    use_all: Annotated[bool, Option("--all", help="Train on every labelled image, and test on none.")] = False,
    test_size: common_options.TestSize = None,
    seed: common_options.Seed = 0,
    split: common_options.Split = None,
    size: common_options.Size = None,
    label_column: common_options.LabelColumn = None,
    report: common_options.ReportDirectory = None,
    json: common_options.Json = False,
) -> None:
    recipes.check_recipe_name(recipe)
    if use_all and (test_size is not None or split or report or json):
        raise UsageError("--all leaves nothing to test on; drop it, or --test-size, --split, --report and --json")

    from digitlens import datasets
    from digitlens.evaluation import experiments
    from digitlens.storage import check_output

    inputs = datasets.list_source_files(source)
    check_output(output, inputs)
    common_options.check_report_directory(report)
    with common_options.show_task_progress() as progress:
        data = datasets.read(source, size=common_options.parse_size(size), label_column=label_column, progress=progress)
        data = data.merge_splits() if use_all else datasets.split_dataset(data, test_size, seed, split)
        model, training = experiments.train_recipe(recipe, data, recipes.parse_settings(settings or ()), progress)
        experiments.save_model(model, training, output, inputs)
        evaluation = None if use_all else experiments.evaluate_model(model, data, training, progress)
    if evaluation:
        common_options.print_report(evaluation, report, json, [*inputs, output])
    else:
        common_options.print_notes(data.notes)
    print_status(f"Saved {output}, trained on {training.count:,} images.")


train.__doc__ = f"Train a classifier, save it and print its accuracy.\n\n{common_options.RECIPE_LIST}"
