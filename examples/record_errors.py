"""Train the most accurate recipes, and draw each one's misclassified test images with the top two predictions.

    python examples/record_errors.py [DATA [RECIPE...]]

On MNIST and two cores, the default recipes take two minutes. The study's own are kriging-views and matuzas.
"""

import sys

import digitlens

data = digitlens.datasets.load(sys.argv[1] if len(sys.argv) > 1 else "mnist")
report = digitlens.compare(data, sys.argv[2:] or ["kriging-gabor", "cnn-fast"])
for failure in report.failures:
    print(failure)
for result in report.results:
    seconds = result.training.fit_seconds + result.predict_seconds
    print(f"{result.name}: {result.test.errors} errors in {result.test.count:,}, after {seconds:.0f} s")
print(f"The galleries are in {report.write('record-errors')}")
