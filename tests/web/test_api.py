"""The stateless routes: `/api/read` and `/api/draw`."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

import digitlens
from digitlens.web import scheduling, schemas
from support.pdfs import build_text_pdf, encrypt_pdf, show_text
from support.rendering import render_text
from support.server import GRID, SEVEN_STROKES, encode_images, render_ruled_table, run_server

CROP = ("crop.png", encode_images(render_text("2537")))


def test_read_multi_page_file_matches_library_and_stores_nothing(client):
    document = encode_images(render_text("2537"), render_text("48.6"), format="TIFF")
    pages = client.post("/api/read", files={"file": ("two.tif", document)}).json()
    assert pages == [page.to_dict() | {"source": "two.tif"} for page in digitlens.read(document)]
    assert [page["lines"][0]["text"] for page in pages] == ["2537", "48.6"]
    assert client.list_pages() == []


def test_page_schema_describes_every_key(client):
    options = {"join_tables": "true", "words": "true"}
    (page,) = client.post("/api/read", files={"file": encode_images(render_ruled_table())}, data=options).json()
    assert page["tables"][0]["rows"] == GRID
    assert schemas.Page(**page).model_dump(mode="json") == page


def test_read_encrypted_pdf_with_number_options(client):
    files = {"file": encrypt_pdf(build_text_pdf(show_text("(1,250)")), "secret")}
    options = {"password": "secret", "decimal": ",", "parentheses": "negative"}
    (page,) = client.post("/api/read", files=files, data=options).json()
    assert page["lines"][0]["numbers"][0]["value"] == "-1.250"
    assert client.post("/api/read", files=files).status_code == 422


def test_read_crop_in_a_worker_process_gives_the_same_responses(client, monkeypatch):
    def send_requests():
        responses = [client.post("/api/read", files={"file": file}) for file in (CROP, ("cut.png", CROP[1][:200]))]
        return [(response.status_code, response.json()) for response in responses]

    expected = send_requests()
    monkeypatch.setattr(scheduling, "QUEUED_CROPS_BEFORE_WORKERS", 0)
    assert send_requests() == expected


def test_openapi_describes_read(client):
    operation = client.get("/openapi.json").json()["paths"]["/api/read"]["post"]
    assert "multipart/form-data" in operation["requestBody"]["content"]
    assert operation["responses"]["200"]["content"]["application/json"]["schema"]["items"]["$ref"].endswith("/Page")


@pytest.mark.parametrize(
    ("request_options", "expected_detail"),
    [
        ({"files": {"file": ("notes.txt", b"just words")}}, "notes.txt: not an image or PDF"),
        ({"files": {"file": ("cut.png", CROP[1][:200])}}, "cut.png: the file ends early"),
        ({"files": {"file": ("none.png", b"")}}, "none.png: the file is empty"),
        ({"content": CROP[1]}, "file: Field required"),
        ({"files": {"file": CROP}, "data": {"pattern": "("}}, "pattern"),
        ({"files": {"file": CROP}, "data": {"decimal": ";"}}, "decimal"),
        ({"files": {"file": CROP}, "data": {"repair": "true"}}, "needs table"),
    ],
)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_read_invalid_input_returns_422_with_cause(client, request_options, expected_detail):
    response = client.post("/api/read", **request_options)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]


@pytest.mark.parametrize("path", ["/api/read", "/api/uploads", "/api/forms"])
@pytest.mark.parametrize(
    ("request_options", "expected_detail"),
    [
        ({"files": [("file", CROP), ("file", CROP)]}, "field 'file' was given 2 times"),
        ({"files": {"file": CROP, "file2": CROP}}, "unknown field 'file2'"),
        ({"files": {"image": CROP}}, "unknown field 'image'; the fields are file"),
        ({"files": {"file": CROP}, "data": {"tables": "true"}}, "unknown field 'tables'"),
        ({"files": {"file": CROP}, "data": {"table": ["true", "false"]}}, "field 'table'"),
        ({"files": {"file": CROP}, "params": {"table": "true"}}, "form fields"),
    ],
)
def test_multipart_route_unused_input_returns_422(client, path, request_options, expected_detail):
    response = client.post(path, **request_options)
    assert response.status_code == 422
    assert expected_detail in response.json()["detail"]


@pytest.mark.parametrize("scale", [0.1, 1, 30])
def test_draw_result_is_independent_of_scale(client, scale):
    result = client.post("/api/draw", json={"strokes": (np.array(SEVEN_STROKES) * scale).tolist()}).json()
    assert (result["text"], result["neighbours"]) == ("7", [])


@pytest.mark.parametrize("strokes", [[[[5, 5]]], [[[0, 0], [900_000, 0]]], [[[0, 0], [0, 0]], [[3, 1e-7]]]])
def test_draw_degenerate_strokes_returns_consistent_result(client, strokes):
    result = client.post("/api/draw", json={"strokes": strokes}).raise_for_status().json()
    assert result["text"] == " ".join(number["text"] for number in result["numbers"])


@pytest.mark.parametrize("strokes", [[], [[]], [[[1]]], [[["a", 1]]]])
def test_draw_malformed_strokes_returns_422(client, strokes):
    response = client.post("/api/draw", json={"strokes": strokes})
    assert response.status_code == 422
    assert response.json()["detail"].startswith("strokes")


def test_draw_knn_model_returns_nearest_images_only_with_token(tmp_path):
    images = np.stack(
        [255 - np.asarray(render_text(digit, margin=6).convert("L").resize((28, 28))) for digit in "0742"]
    )
    digitlens.save(digitlens.recipes.make("1nn").fit(images, list("0742")), tmp_path / "knn.model")
    with run_server(tmp_path / "work", tmp_path / "knn.model") as client:
        result = client.post("/api/draw", json={"strokes": SEVEN_STROKES}).json()
        anonymous_result = client.request_without_token("POST", "/api/draw", json={"strokes": SEVEN_STROKES}).json()
    nearest, *others = result["neighbours"]
    assert (result["text"], nearest["label"], len(others)) == ("7", "7", 3)
    assert np.array_equal(Image.open(io.BytesIO(base64.b64decode(nearest["image"].partition(",")[2]))), images[1])
    assert anonymous_result == result | {"neighbours": []}
