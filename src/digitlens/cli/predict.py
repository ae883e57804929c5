"""`digitlens predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from digitlens.cli import common_options as common_options

_EXPLAINED_COUNT = 10


def predict(
    model: common_options.Model,
    sources: Annotated[list[str], Argument(metavar="DATA...", help="A data set, or images of one character each.")],
    output: Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")] = None,
    kaggle: Annotated[
        bool, Option("--kaggle", help="Write a submission (ImageId,Label), as an --output ending in .csv does.")
    ] = False,
    proba: Annotated[bool, Option("--proba", help="Write that CSV with a probability column for each class.")] = False,
    explain: Annotated[
        Path | None,
        Option(metavar="PNG", help=f"Draw the first {_EXPLAINED_COUNT} beside their nearest training images."),
    ] = None,
    size: common_options.Size = None,
    label_column: common_options.LabelColumn = None,
) -> None:
    """Label a data set, or images of single characters, with a saved classifier."""
    from digitlens import datasets, storage
    from digitlens.classifiers.saving import load
    from digitlens.evaluation import prediction

    inputs = [model, *(file for source in sources for file in datasets.list_source_files(source))]
    common_options.check_png(explain)
    prediction.check_output_path(output)
    for path in filter(None, (output, explain)):
        storage.check_output(path, inputs)
    with common_options.show_task_progress() as progress:
        fitted = load(model)
        if explain:
            prediction.check_explainable(fitted)
        queries = prediction.load_queries(fitted, sources, common_options.parse_size(size), label_column, progress)
        if proba:
            labels, probabilities = prediction.predict_probabilities(fitted, queries, progress)
            columns = dict(zip(fitted.classes_, probabilities.T, strict=True))
        else:
            labels, columns = prediction.predict_labels(fitted, queries, progress), {}
    common_options.print_notes(queries.notes, queries.failures)
    as_csv = kaggle or proba or (output is not None and output.suffix.lower() == ".csv")
    text = (
        prediction.format_submission(queries, labels, columns) if as_csv else prediction.format_lines(queries, labels)
    )
    if output:
        storage.write_text(output, text)
    else:
        print(text, end="")
    if explain and queries.samples:
        from digitlens.evaluation import figures

        storage.write_bytes(
            explain, figures.draw_neighbours(prediction.explain_predictions(fitted, queries.samples[:_EXPLAINED_COUNT]))
        )
    if queries.failures:
        raise Exit(1)
