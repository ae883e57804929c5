"""Write `version-1.zip`: files stored by digitlens 0.1.0, and `expected.json`, the contents that it loaded from them.

This script calls that release's internals, so run it in a checkout of commit 9f68127:

    PYTHONPATH=src:tests python PATH/TO/generate.py
"""

import json
import random
import shutil
import tomllib
import zipfile
from pathlib import Path

import numpy as np
import serving
import torch
from PIL import Image, ImageDraw, ImageFont
from sklearn.datasets import load_digits
from sklearn.pipeline import make_pipeline

import digitlens
from digitlens import classifiers, features, recipes, storage
from digitlens.batch import ReadOptions
from digitlens.batch.archive import read_archive
from digitlens.batch.journal import open_journal
from digitlens.nets import export, recogniser
from digitlens.reader import framing, network
from digitlens.teaching.teach import teach

ROOT = Path("/tmp/digitlens-golden")  # Journals store absolute paths.
FORM_DIRECTORY = Path("examples/score_form")


def write_classifiers():
    """Save models that together hold every class that a model file may name. Return their predictions."""
    digits = load_digits()
    images = np.kron(digits.images[:100] * 15, np.ones((2, 2))).astype(np.uint8)
    labels = digits.target[:60]
    np.save(ROOT / "queries.npy", images[60:])
    models = {name: recipes.make(name) for name in ("1nn", "knn", "knn-deform", "kriging-gabor")}
    models["svm-knn"] = recipes.make("svm-knn", n_neighbors=20, n_components=10)
    models["kriging-patches"] = recipes.make("kriging-patches", n_codes=16)
    models["cnn"] = recipes.make("cnn-fast", width=8, steps=30)
    models["vote"] = classifiers.VoteClassifier([recipes.make("1nn"), recipes.make("tree")], weights=(2, 1))
    views = classifiers.ViewsClassifier(classifiers.KNNClassifier(3), ("moments", "box:12", "shear:-0.4"), (5, 1, 1))
    models["views"] = make_pipeline(features.Pixels(), views)
    transformers = [features.Resize(0.75), features.FitBox(0.8), features.Shear(0.2), features.Pixels(flat=True)]
    models["transformers"] = make_pipeline(
        features.Pixels(), *transformers, features.PrincipalAxes(8, above=0), classifiers.KNNClassifier(3)
    )
    expected = {}
    for name, model in models.items():
        path = ROOT / f"classifiers/{name}.model"
        digitlens.save(model.fit(images[:60], labels), path)
        model = digitlens.load(path)
        probabilities = model.predict_proba(images[60:]).round(6).tolist() if hasattr(model, "predict_proba") else None
        expected[name] = {"labels": model.predict(images[60:]).tolist(), "probabilities": probabilities}
    return expected


def render_digits(rng):
    text = "".join(rng.choices("0123456789", k=4))
    image = Image.new("L", (128, framing.LINE_HEIGHT), 255)
    position, font = (rng.randint(4, 24), rng.randint(14, 18)), ImageFont.load_default(rng.randint(20, 38))
    ImageDraw.Draw(image).text(position, text, 0, font, "lm")
    return text, image


def write_taught_reader():
    """Distil the bundled recogniser into a tiny one that reads Pillow's digits, then fine-tune that with `teach`."""
    rng = random.Random(0)
    torch.manual_seed(0)
    bundled = storage.read_model(network.BUNDLED / "recogniser.model")
    lines = [framing.standardise_line(np.asarray(render_digits(rng)[1])) for _ in range(600)]
    lines = torch.tensor(np.stack(lines))[:, None]
    with torch.no_grad():
        logits, hints = recogniser.RecogniserNet.restored(bundled.payload("network.onnx")).eval()(lines)
    student = recogniser.RecogniserNet(logits.shape[2], (8, 12, 16, 24, 40), depth=1)
    optimiser = torch.optim.AdamW(student.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 0.02, total_steps=600)
    for _ in range(schedule.total_steps):
        batch = torch.randint(len(lines), (16,))
        student_logits, student_hints = student(lines[batch])
        loss = -(logits[batch].softmax(2) * student_logits.log_softmax(2)).sum(2).mean()
        optimiser.zero_grad()
        (loss + 0.3 * (student_hints - hints[batch]).abs().mean()).backward()
        optimiser.step()
        schedule.step()
    exported = export.to_onnx(student, (1, 1, framing.LINE_HEIGHT, 64), {3: "width"})
    storage.write_model(ROOT / "scratch/tiny.model", "recogniser", bundled.metadata, {"network.onnx": exported})
    for index in range(40):
        text, image = render_digits(rng)
        image.save(ROOT / f"scratch/{index}.png")
        (ROOT / f"scratch/{index}.gt.txt").write_text(text)
    teach([ROOT / "scratch"], ROOT / "taught.model", steps=3, start=ROOT / "scratch/tiny.model")
    return storage.read_model(ROOT / "taught.model").metadata


def write_runs():
    """Save a run of tables, with a failure, and a run of a form. Return their journals' results."""
    (inputs := ROOT / "inputs").mkdir()
    pages = [serving.ruled_table([["Day", "Rain"], ["1", "12.5"], ["2", ""]]), serving.ruled_table(serving.GRID[:3])]
    (inputs / "März.tif").write_bytes(serving.encoded(*pages, format="TIFF"))
    (inputs / "broken.png").write_bytes(serving.encoded(pages[0])[:200])
    read_archive([inputs], ROOT / "run", ReadOptions(table=True, words=True), jobs=1)
    form = shutil.copytree(FORM_DIRECTORY, ROOT / "scratch/form")
    read_archive([form / "score-form.png"], ROOT / "form-run", ReadOptions(form=form / "form.toml"), jobs=1)
    expected = {}
    for name in ("run", "form-run"):
        with open_journal(ROOT / name) as journal:
            expected[name] = [[path, result.to_dict()] for path, result in journal.entries()]
    with serving.serving(ROOT / "run") as client:
        page_id = next(page["id"] for page in client.get("/api/pages").json() if not page["error"])
        record_decisions(client, page_id, ["77.7", None])
    return expected


def record_decisions(client, page_id, texts):
    """Set the first values of a page to `texts`, where None accepts the value as read."""
    items = [item for item in client.get(f"/api/pages/{page_id}").json()["items"] if item.get("text")]
    for item, text in zip(items, texts, strict=False):
        decision = {"box": item["box"], "text": item["text"] if text is None else text}
        client.post(f"/api/pages/{page_id}/decisions", json=decision).raise_for_status()


def write_work_directory():
    """Save uploads of a table and a filled form, with decisions, a teaching job and a half-finished audit."""
    reference = (FORM_DIRECTORY / "score-form.png").read_bytes()
    filled = Image.open(FORM_DIRECTORY / "score-form.png").convert("L")
    for position, text in {(670, 345): "12", (940, 345): "58.3", (960, 1190): "99", (380, 640): "41"}.items():
        ImageDraw.Draw(filled).text(position, text, 0, ImageFont.load_default(40))
    with serving.serving(ROOT / "work") as client:

        def wait_until_idle():
            serving.until(lambda: not client.get("/api/workspace").json()["teaching"]["running"])
            serving.until(lambda: not client.get("/api/workspace").json()["totals"]["pending"])

        def upload_image(name, image, **options):
            return client.post("/api/uploads", files={"file": (name, serving.encoded(image))}, data=options).json()

        form_id = client.post("/api/forms", files={"file": ("blank.png", reference)}).json()["id"]
        definition = tomllib.loads((FORM_DIRECTORY / "form.toml").read_text())
        client.put(f"/api/forms/{form_id}", json=definition).raise_for_status()
        table_id = upload_image("table.png", serving.ruled_table(), table=True)["id"]
        filled_id = upload_image("filled.png", filled, form=form_id)["id"]
        wait_until_idle()
        record_decisions(client, table_id, ["239", "", *[None] * 14])
        record_decisions(client, filled_id, ["13"])
        client.post("/api/teaching?seconds=3").raise_for_status()
        wait_until_idle()
        sample = client.post("/api/audit?size=4").json()["waiting"][0]
        client.post(f"/api/pages/{sample['page']}/decisions", json={"box": sample["box"], "text": "5"})
    shutil.copy(ROOT / "taught.model", ROOT / "work/taught-1.model")  # The job's own model has 7 MB.


def fetch_responses(directory, routes):
    with serving.serving(ROOT / directory) as client:
        pages = [json.loads(line) for line in client.get("/api/export?format=jsonl").raise_for_status().iter_lines()]
        return {"export": pages} | {route: client.get(f"/api/{route}").raise_for_status().json() for route in routes}


def main():
    ROOT.mkdir()
    expected = {"classifiers": write_classifiers(), "taught": write_taught_reader(), "journals": write_runs()}
    write_work_directory()
    expected["run"] = fetch_responses("run", [])
    expected["work"] = fetch_responses("work", ["workspace", "audit", "forms/1"])
    (ROOT / "expected.json").write_text(json.dumps(expected))
    shutil.rmtree(ROOT / "scratch")
    with zipfile.ZipFile(Path(__file__).with_name("version-1.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(ROOT.rglob("*")):
            archive.write(path, path.relative_to(ROOT))
    shutil.rmtree(ROOT)


if __name__ == "__main__":
    main()
