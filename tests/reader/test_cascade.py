import numpy as np
import onnx
import pytest
from PIL import Image, ImageDraw, ImageOps

from digitlens import Reader
from digitlens.document.records import Box
from digitlens.reader.recognition import cascade
from digitlens.reader.recognition.cascade import Cascade
from digitlens.reader.recognition.recogniser import FIRST_RECOGNISER_PATH
from digitlens.reader.regions import TextRegion
from digitlens.storage import read_model, write_model
from digitlens.storage.models import FLOAT_PAYLOAD
from support.recognisers import ScriptedRecogniser

BLANK_LINE = np.full((32, 60), 255, np.uint8), TextRegion.from_box(Box(0, 0, 60, 32))


@pytest.fixture
def read_with_second_opinion(monkeypatch):
    def read(first_symbols, second_symbols):
        first, second = ScriptedRecogniser(first_symbols, second_weight=1.0), ScriptedRecogniser(second_symbols)
        monkeypatch.setattr(cascade, "load_second_recogniser", lambda: second)
        (token,) = Cascade(first).recognise(*BLANK_LINE)
        return token, second.call_count

    return read


def test_cascade_confident_number_is_not_read_again(read_with_second_opinion):
    token, second_call_count = read_with_second_opinion("425", "999")
    assert (token.text, token.doubtful, second_call_count) == ("425", False, 0)


def test_cascade_second_recogniser_overrules_uncertain_digit(read_with_second_opinion):
    token, _ = read_with_second_opinion(["4", {"7": 0.6, "2": 0.4}, "5"], "425")
    assert (token.text, token.alternatives[0].text) == ("425", "475")


def test_cascade_disagreement_lowers_confidence(read_with_second_opinion):
    first_symbols = ["4", {"7": 0.8, "2": 0.2}, "5"]
    agreeing, disagreeing = (read_with_second_opinion(first_symbols, text)[0] for text in ("475", "425"))
    assert agreeing.confidence > 0.85
    assert disagreeing.confidence < 0.65


def test_cascade_calibration_maps_digit_probability():
    calibration = dict.fromkeys(cascade.confidence.FEATURE_NAMES, 0.0) | {"digits_log_odds": 0.5}
    (token,) = Cascade(ScriptedRecogniser([{"7": 0.8, "2": 0.2}], calibration=calibration)).recognise(*BLANK_LINE)
    assert token.confidence == pytest.approx(2 / 3, abs=0.01)  # The odds of 4 to 1 become 2 to 1.


def test_reader_frames_lines_at_the_geometry_in_the_manifest(tmp_path):
    bundled = read_model(FIRST_RECOGNISER_PATH)
    network = onnx.load_from_string(bundled.get_payload(FLOAT_PAYLOAD))
    network.graph.node[0].input[0] = "halved"
    pooling = onnx.helper.make_node("AveragePool", ["pixels"], ["halved"], kernel_shape=[2, 2], strides=[2, 2])
    network.graph.node.insert(0, pooling)
    network.graph.input[0].type.tensor_type.shape.dim[2].dim_value = 64
    metadata = bundled.metadata | {"line_height": 64, "time_step_width": 8}
    write_model(tmp_path / "tall.model", "recogniser", metadata, {FLOAT_PAYLOAD: network.SerializeToString()})
    image = Image.new("L", (300, 90), 255)
    ImageDraw.Draw(image).text((20, 15), "4718.25", 0, font_size=56)

    (expected,), (actual,) = (next(iter(r.read(image))).numbers for r in (Reader(), Reader(tmp_path / "tall.model")))
    assert actual.text == "4718.25"
    assert actual.box == pytest.approx(expected.box, abs=3)


@pytest.mark.parametrize(("text", "left_cut", "right_cut"), [("Time", 0.75, 0), ("4752", 0, 0.85), ("7254", 0.85, 0)])
def test_cascade_completes_a_character_that_the_region_cuts(text, left_cut, right_cut):
    image = Image.new("L", (300, 80), 255)
    ImageDraw.Draw(image).text((80, 20), text, 0, font_size=40)
    left, top, right, bottom = ImageOps.invert(image).getbbox()
    height = bottom - top
    xs = np.array([left + left_cut * height, right - right_cut * height])
    region = TextRegion(xs, np.full(2, (top + bottom) / 2), height)
    assert [token.text for token in Reader().recogniser.recognise(np.array(image), region)] == [text]
