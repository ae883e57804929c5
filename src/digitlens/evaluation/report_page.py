"""The HTML page of a `Report`."""

import numpy as np

from digitlens.datasets.records import describe_shape
from digitlens.evaluation import figures, tables
from digitlens.evaluation.html import HtmlPage
from digitlens.evaluation.results import Report, Result


def build_report_page(report: Report) -> HtmlPage:
    notes = (f"Images are {describe_shape(report.image_shape)}.", *report.notes, *report.failures)
    page = HtmlPage(f"Classifiers on {report.data}", notes)
    page.add_table(report.build_rows())
    if len(report.results) > 1:
        page.add_figure("accuracy", figures.draw_accuracies(report))
    if any(result.learning_curve for result in report.results):
        page.add_figure("learning-curves", figures.draw_learning_curves(report))
    for result in report.results:
        _add_result(page, result, report.test_images)
    return page


def _add_result(page: HtmlPage, result: Result, test_images: np.ndarray) -> None:
    page.add_element("h2", result.name)
    if training := result.training:
        settings = "".join(f", {name} = {value}" for name, value in training.settings.items())
        accuracy = f"{training.accuracy}, measured on {training.accuracy.count:,} of them"
        page.add_element(
            "p", f"Trained on {training.count:,} images of {training.data}{settings}. Training accuracy is {accuracy}."
        )
    page.parts.append('<div class="beside">')
    page.add_table(tables.build_class_rows(result))
    page.add_figure(f"{result.name}-confusion", figures.draw_confusion_matrix(result))
    page.parts.append("</div>")
    if result.k_choice:
        page.add_figure(
            f"{result.name}-accuracy-against-k", figures.draw_accuracy_against_k(result.name, result.k_choice)
        )
    if result.mistakes:
        page.add_figure(f"{result.name}-errors", figures.draw_errors(result, test_images))
