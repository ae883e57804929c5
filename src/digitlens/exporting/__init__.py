"""Export of a fitted classifier, with its preprocessing and labels, as one ONNX model of standard operators."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import onnx
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from digitlens import __version__

# Importing a module registers its converters.
from digitlens.exporting import _baselines, _classifiers, _features, _geometry, _neighbours  # noqa: F401
from digitlens.exporting._conversion import Batch, Prediction, build_refusal, convert_estimator, get_input_shape
from digitlens.exporting._graph import Graph
from digitlens.storage import StrPath, write_bytes


def export(model: Any, path: StrPath, *, inputs: Iterable[StrPath] = ()) -> None:
    """Write the fitted classifier or pipeline `model` to `path` as ONNX, without overwriting any of `inputs`.

    The input `images` is uint8, (n, *the shape of a training image*). The outputs are `label`, (n,), and float32
    `probabilities`, (n, classes). The metadata entry `classes` lists the classes in that order, as JSON.
    Raise `ModelError`, which names the step, if one has no ONNX form.
    """
    check_is_fitted(model)
    if not is_classifier(model):
        raise build_refusal(model, "it is not a classifier")
    classes, graph = np.array(model.classes_.tolist()), Graph(get_input_shape(model))
    prediction: Prediction = convert_estimator(model, Batch.from_input(graph))
    class_indices, probabilities = graph.close_loop(
        (prediction.get_class_indices(), ()), (prediction.probabilities.cast(np.float32), classes.shape)
    )
    labels = graph.Gather(graph.add_constant(classes), class_indices)
    exported = graph.build_model({"label": (labels, ()), "probabilities": (probabilities, classes.shape)})
    exported.producer_name, exported.producer_version = "digitlens", __version__
    onnx.helper.set_model_props(exported, {"classes": json.dumps(classes.tolist(), ensure_ascii=False)})
    write_bytes(path, exported.SerializeToString(), inputs=inputs)
