"""SVM-KNN against one global SVM: 42,000 images, 60 principal components, 40% held out.

    python examples/svm_knn.py [DATA]

DATA is Kaggle's train.csv, or any other set, of which the first 42,000 training images are used.
"""

import sys
import time

from sklearn.decomposition import PCA
from sklearn.model_selection import train_test_split
from sklearn.svm import SVC

import digitlens
from digitlens.classifiers import SVMKNNClassifier

samples = digitlens.datasets.read(sys.argv[1] if len(sys.argv) > 1 else "mnist").train[:42_000]
rows = samples.images.reshape(len(samples), -1).astype("float32")
train, test, train_labels, test_labels = train_test_split(rows, samples.labels, test_size=0.4, random_state=42)
pca = PCA(60, random_state=0).fit(train)
train, test = pca.transform(train), pca.transform(test)
print(f"60 components keep {pca.explained_variance_ratio_.sum():.0%} of the variance")

for name, model in {
    "SVM-KNN, 2 neighbours": SVMKNNClassifier(2),
    "SVM-KNN, 80 neighbours": SVMKNNClassifier(80),
    "one SVM, C = 1": SVC(C=1),
}.items():
    start = time.perf_counter()
    accuracy = model.fit(train, train_labels).score(test, test_labels)
    print(f"{name}: {accuracy:.2%} in {time.perf_counter() - start:.1f} s")
