"""`digitlens tune`."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from digitlens import recipes
from digitlens.cli import common_options
from digitlens.cli.console import print_status
from digitlens.errors import UsageError

_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^(\[]*[)\]])")


def tune(
    recipe: Annotated[str, Argument(metavar="RECIPE", help="One of the recipes that train lists.")],
    source: common_options.Data = "digits",
    *,
    grid: Annotated[list[str], Option(metavar="NAME=A,B", help="A setting and its values; may be repeated.")],
    settings: common_options.Settings = None,
    folds: Annotated[int, Option(min=2, metavar="N", help="The number of stratified folds.")] = 5,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Train with the best settings, and save it here.")
    ] = None,
    json: common_options.Json = False,
    test_size: common_options.TestSize = None,
    seed: common_options.Seed = 0,
    split: common_options.Split = None,
    size: common_options.Size = None,
    label_column: common_options.LabelColumn = None,
) -> None:
    """Cross-validate every combination of settings on the training split. k stands for n_neighbors."""
    recipes.check_recipe_name(recipe)
    values, fixed_settings = _parse_grid(grid), recipes.parse_settings(settings or ())

    from digitlens import datasets, storage
    from digitlens.evaluation import experiments, tuning

    if output:
        storage.check_output(output, datasets.list_source_files(source))
    with common_options.show_task_progress() as progress:
        data = datasets.read(source, size=common_options.parse_size(size), label_column=label_column, progress=progress)
        data = datasets.split_dataset(data, test_size, seed, split)
        result = tuning.tune(recipe, data, values, fixed_settings, folds=folds, seed=seed, progress=progress)
    common_options.print_notes(result.notes)
    print(result.format_json() if json else f"{result}\n", end="")
    options = " ".join(f"--set {shlex.quote(f'{name}={value}')}" for name, value in result.best_settings.items())
    print_status(f"The best settings are {options}")
    if output:
        with common_options.show_task_progress() as progress:
            model, training = experiments.train_recipe(recipe, data, result.best_settings, progress)
            experiments.save_model(model, training, output)
        print_status(f"Saved {output}, trained on {training.count:,} images.")


def _parse_grid(assignments: list[str]) -> dict[str, list[Any]]:
    """Parse "name=a,b" strings. Values are as for --set, and those of a repeated name are joined."""
    grid: dict[str, list[Any]] = {}
    for assignment in assignments:
        name, _, values = assignment.partition("=")
        for text in _COMMA_OUTSIDE_BRACKETS.split(values):
            if not (name.strip() and text.strip()):
                raise UsageError(f"--grid {assignment}: give a name and its values, such as --grid k=1,3,5")
            ((setting, value),) = recipes.parse_settings([f"{name}={text}"]).items()
            grid.setdefault(setting, []).append(value)
    return grid
