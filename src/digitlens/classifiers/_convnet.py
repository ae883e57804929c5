"""Convolutional network classifiers, trained with PyTorch and run with ONNX Runtime, or with PyTorch on a GPU."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from math import ceil, prod
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from digitlens.classifiers._base import ImageClassifier, check_count, check_positive
from digitlens.datasets.records import infer_full_scale, infer_image_shape
from digitlens.errors import MissingExtraError
from digitlens.features._base import check_choice, check_range
from digitlens.features._devices import Device, resolve_device, resolve_device_or_cpu
from digitlens.features._threads import map_in_threads, resolve_thread_count

_MIN_INPUT_SIDE, _MAX_INPUT_SIDE = 28, 48  # the range of the network input's longer side, if `size` is None
_MAX_EPOCHS = 60
_STATISTICS_SAMPLE_SIZE = 2000
_CPU_BATCH_SIZE, _GPU_BATCH_SIZE = 32, 512  # for prediction
_SHIFTS = [(0, 0), (0, 1), (1, 0), (0, -1), (-1, 0)]


class ConvNetClassifier(ImageClassifier):
    """An ensemble of convolutional networks that averages their probabilities. Fitting needs the `train` extra.

    Parameters
    ----------
    architecture : "thin", made for CPUs, or "matuzas", over 100 times the computation. Each has its own schedule.
    n_networks : how many to train, with seeds `random_state`, `random_state + 1` and so on.
    width : channels in the thin network's first layer.
    depth : how many times it repeats its fourth layer.
    steps : batches to train each network on, or fewer if that would be over 60 epochs.
    epochs : if given, the number of epochs; overrides `steps`.
    batch_size : images in a batch.
    size : images are scaled to this longer side. None enlarges them to 28 pixels, or shrinks them to 48.
    distortion : a factor, from 0 to 4, on the random rotations, shears, shifts and zooms of training images.
    mirror : also train on mirror images, which suits photographs and corrupts digits.
    device : "cpu", "cuda", "cuda:1" and so on, or "auto", which takes CUDA if there is any. A GPU trains the
        networks concurrently, in mixed precision, and predicts too. Where it is absent, the CPU predicts.
    checkpoint : a directory in which the training state is saved every 30 seconds. An identical fit resumes from it.
    random_state : the seed. On one kind of CPU and number of threads, it fixes the result, resumed or not.

    Attributes
    ----------
    networks_ : each network in ONNX form, from standardised (n, channels, height, width) images to logits.
    device_ : the device that trained them.
    """

    device_ = "cpu"  # the default for model files that lack this attribute

    def __init__(
        self,
        architecture: str = "thin",
        *,
        n_networks: int = 1,
        width: int = 24,
        depth: int = 1,
        steps: int = 1250,
        epochs: float | None = None,
        batch_size: int = 128,
        size: int | None = None,
        distortion: float = 1.0,
        mirror: bool = False,
        device: str = "auto",
        checkpoint: str | None = None,
        random_state: int = 0,
    ) -> None:
        self.architecture = architecture
        self.n_networks = n_networks
        self.width = width
        self.depth = depth
        self.steps = steps
        self.epochs = epochs
        self.batch_size = batch_size
        self.size = size
        self.distortion = distortion
        self.mirror = mirror
        self.device = device
        self.checkpoint = checkpoint
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train on `X`: (n, height, width), (n, height, width, channels), or flat rows, taken as square if possible."""
        self._validate_parameters()
        self.device_ = resolve_device(self.device).name
        try:
            from digitlens.nets import classifier_training as training
        except ModuleNotFoundError as error:
            raise MissingExtraError("training a network", "train") from error

        rows, codes = self._validate_training_data(X, y)
        self.shape_ = self.image_shape_ or infer_image_shape(rows.shape[1]) or (1, rows.shape[1])
        longer_side = max(self.shape_[:2])
        factor = (self.size or min(max(longer_side, _MIN_INPUT_SIDE), _MAX_INPUT_SIDE)) / longer_side
        self.size_ = tuple(2 * max(1, round(side * factor / 2)) for side in self.shape_[:2])
        images = self._resize_rows(rows)
        self.offset_, self.scale_ = self._compute_standardisation(images)
        batch_size = max(2, min(self.batch_size, len(images)))
        steps = ceil((self.epochs or _MAX_EPOCHS) * len(images) / batch_size)
        self.steps_ = steps if self.epochs else min(steps, self.steps)
        config = training.TrainingConfig(
            **{name: getattr(self, name) for name in ("architecture", "width", "depth", "distortion", "mirror")},
            classes=len(self.classes_),
            steps=self.steps_,
            batch_size=batch_size,
            offset=self.offset_,
            scale=self.scale_,
            seed=int(self.random_state),
        )
        configs = [replace(config, seed=config.seed + index) for index in range(self.n_networks)]
        checkpoint_directory = Path(str(self.checkpoint)) if self.checkpoint else None
        self.networks_ = training.train_networks(images, codes, configs, self.device_, checkpoint_directory)
        return self

    def _validate_parameters(self) -> None:
        check_choice("architecture", self.architecture, ("thin", "matuzas"))
        check_choice("mirror", self.mirror, (True, False))
        for name in ("n_networks", "width", "depth", "steps"):
            check_count(name, getattr(self, name))
        check_count("batch_size", self.batch_size, 2)
        check_count("random_state", self.random_state, 0)
        check_range("distortion", self.distortion, 0, 4)
        if self.size is not None:
            check_range("size", self.size, 2, 1024, integer=True)
        if self.epochs is not None:
            check_positive("epochs", self.epochs)

    def _resize_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return `rows` as (n, channels, height, width) images of size `size_`."""
        images = rows.reshape(len(rows), *self.shape_[:2], -1)
        if images.shape[1:3] != self.size_:
            interpolation = cv2.INTER_AREA if max(self.size_) < max(self.shape_[:2]) else cv2.INTER_LINEAR
            scaled = np.empty((len(images), *self.size_, images.shape[3]), np.float32)
            for image, target in zip(images, scaled, strict=True):
                target.flat = cv2.resize(
                    np.ascontiguousarray(image, np.float32), self.size_[::-1], interpolation=interpolation
                )
            images = scaled
        return images.transpose(0, 3, 1, 2)

    def _compute_standardisation(self, images: np.ndarray) -> tuple[float, float]:
        """Return the offset and scale that standardise the pixels of `images`."""
        if self.architecture == "matuzas":
            max_intensity = float(infer_full_scale(max(float(images.max()), -float(images.min()))))
            return max_intensity / 2, max_intensity
        sample = images[:: ceil(len(images) / _STATISTICS_SAMPLE_SIZE)].astype(np.float64)
        return float(sample.mean()), float(sample.std()) or 1.0

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the mean of the networks' probabilities, (n, classes).

        A thin network is strided, so its logits are averaged over one-pixel shifts (test-time augmentation).
        """
        rows = self._validate_queries(X)
        device = resolve_device_or_cpu(self.device_ if self.device == "auto" else self.device)
        predictors = [self._load_predictor(network, device) for network in self.networks_]
        batch_size, threads = (_GPU_BATCH_SIZE, 1) if device.is_gpu else (_CPU_BATCH_SIZE, resolve_thread_count(None))
        shifts = _SHIFTS if self.architecture == "thin" else _SHIFTS[:1]

        def predict_batch(start: int) -> np.ndarray:
            pixels = (
                self._resize_rows(rows[start : start + batch_size]).astype(np.float32) - self.offset_
            ) / self.scale_
            padded, (height, width) = np.pad(pixels, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge"), self.size_
            views = [padded[:, :, 1 + dy :, 1 + dx :][:, :, :height, :width].copy() for dy, dx in shifts]
            logits = np.array([[predictor(view) for view in views] for predictor in predictors])
            return softmax(logits.mean(axis=1), axis=2).mean(axis=0)

        return np.concatenate(list(map_in_threads(predict_batch, range(0, len(rows), batch_size), threads)))

    def _load_predictor(self, network: bytes, device: Device) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from standardised images to the logits of `network`."""
        if not device.is_gpu:
            session = get_session(network)
            return lambda images: session.run(None, {"pixels": images})[0]
        from digitlens.nets.classifiers import build_classifier, load_predictor

        shape = (prod(self.shape_[2:]), *self.size_)
        module = build_classifier(self.architecture, shape, len(self.classes_), self.width, self.depth)
        return load_predictor(module, network, device.name)


@lru_cache(maxsize=32)
def get_session(network: bytes) -> Any:
    """Return the ONNX Runtime session of `network`. It is cached here so that the estimator stays serialisable."""
    from digitlens.storage.onnx_sessions import open_session

    return open_session(network)
