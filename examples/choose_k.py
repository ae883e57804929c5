"""Choose k by cross-validation on scikit-learn's digits, and check each prediction against scikit-learn's.

python examples/choose_k.py [DIRECTORY]
"""

import sys

import numpy as np
from sklearn.neighbors import KNeighborsClassifier

import digitlens
from digitlens.evaluation import experiments

output_directory = sys.argv[1] if len(sys.argv) > 1 else "choose-k"

# The study does not give its split's seed, so ten splits are run.
accuracies = []
for seed in range(10):
    data = digitlens.datasets.load("digits", test_size=0.3, seed=seed)
    model, training = experiments.train_recipe("knn", data, {"tie_break": "first"})  # scikit-learn's rule
    k, predictions = model[-1].n_neighbors_, model.predict(data.test.images)
    reference = KNeighborsClassifier(k).fit(data.train.images.reshape(-1, 64) / 16, data.train.labels)
    agreement_count = np.sum(predictions == reference.predict(data.test.images.reshape(-1, 64) / 16))
    correct_count = np.sum(predictions == data.test.labels)
    accuracies.append(correct_count / len(predictions))
    print(
        f"seed {seed}: k = {k}, {correct_count} of {len(predictions)} right, {agreement_count} equal to scikit-learn's"
    )
    if seed == 0:
        page = experiments.evaluate_model(model, data, training).write(output_directory)
print(f"mean accuracy {np.mean(accuracies):.2%}; the report on seed 0 is {page}")
