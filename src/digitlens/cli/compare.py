"""`digitlens compare`."""

from typing import Annotated

from typer import Exit, Option

from digitlens import recipes
from digitlens.cli import common_options as common_options


def compare(
    source: common_options.Data = "digits",
    names: Annotated[
        list[str] | None,
        Option("--recipes", "-r", metavar="A,B", help="Default: all that are quick enough at this size."),
    ] = None,
    settings: common_options.Settings = None,
    curves: Annotated[bool, Option(help="Put learning curves in the report or JSON.")] = True,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run the recipes on this Dask cluster.")] = None,
    report: common_options.ReportDirectory = None,
    json: common_options.Json = False,
    test_size: common_options.TestSize = None,
    seed: common_options.Seed = 0,
    split: common_options.Split = None,
    size: common_options.Size = None,
    label_column: common_options.LabelColumn = None,
) -> None:
    recipe_names = [name for value in names or () for name in value.replace(",", " ").split()]
    for name in recipe_names:
        recipes.check_recipe_name(name)

    from digitlens import datasets
    from digitlens.evaluation import comparison

    common_options.check_report_directory(report)
    with common_options.show_task_progress() as progress:
        data = datasets.read(source, size=common_options.parse_size(size), label_column=label_column, progress=progress)
        data = datasets.split_dataset(data, test_size, seed, split)
        with_curves = curves and bool(report or json)
        overrides = recipes.parse_settings(settings or ())
        results = comparison.compare(
            data, recipe_names, overrides, curves=with_curves, scheduler=scheduler, progress=progress
        )
    common_options.print_report(results, report, json, datasets.list_source_files(source))
    if results.failures:
        raise Exit(1)


compare.__doc__ = (
    "Train several classifiers on one data set, and compare them.\n\n"
    f"--set knn.metric=cosine changes one recipe; --set metric=cosine changes all that have it.\n\n"
    f"{common_options.RECIPE_LIST}"
)
