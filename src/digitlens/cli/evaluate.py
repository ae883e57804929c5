"""`digitlens evaluate`."""

from typing import Annotated

from typer import Option

from digitlens.cli import common_options as common_options


def evaluate(
    model: common_options.Model,
    source: common_options.Data = "digits",
    report: common_options.ReportDirectory = None,
    json: common_options.Json = False,
    test_size: common_options.TestSize = None,
    seed: Annotated[int | None, Option(metavar="N", help="The seed of the split.")] = None,
    split: common_options.Split = None,
    size: common_options.Size = None,
    label_column: common_options.LabelColumn = None,
) -> None:
    """Score a saved classifier.

    It is scored on the data's test part; or else on what its training left out; or else on all of the data.
    """
    from digitlens import datasets
    from digitlens.evaluation import experiments

    common_options.check_report_directory(report)
    with common_options.show_task_progress() as progress:
        fitted, training = experiments.load_model(model)
        data = datasets.read(source, size=common_options.parse_size(size), label_column=label_column, progress=progress)
        if test_size is not None or seed is not None or split:
            data = datasets.split_dataset(data, test_size, seed or 0, split)
        results = experiments.evaluate_model(fitted, data, training, progress)
    common_options.print_report(results, report, json, [model, *datasets.list_source_files(source)], by_class=True)
