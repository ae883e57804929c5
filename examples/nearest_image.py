"""Label each test image by its nearest training image, and draw five examples.

python examples/nearest_image.py [DATA [DIRECTORY]]
"""

import sys
from pathlib import Path

import digitlens
from digitlens.evaluation import figures, prediction

source = sys.argv[1] if len(sys.argv) > 1 else "mnist"
output_directory = Path(sys.argv[2] if len(sys.argv) > 2 else "nearest-image")

# The study scales the images to 0-1, saves them as .npy files and works from those.
digitlens.datasets.export(digitlens.datasets.load(source), output_directory, "npy", scale=True)
data = digitlens.datasets.load(output_directory)
(output_directory / "samples.png").write_bytes(figures.draw_overview(data, count=10))

model = digitlens.recipes.make("1nn").fit(data.train.images, data.train.labels)
error_mask = model.predict(data.test.images) != data.test.labels
(output_directory / "nearest.png").write_bytes(
    figures.draw_neighbours(prediction.explain_predictions(model, data.test[:5], neighbour_count=1))
)
print(f"{error_mask.sum()} errors in {len(error_mask):,}; figures are in {output_directory}")
