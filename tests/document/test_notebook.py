from html.parser import HTMLParser

from digitlens.document import Box, Line, Page, Token, Value
from support.records import REPORT, REPORT_SPANS, build_table, build_table_page


class ParsedHtml(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text)


def test_notebook_table_has_spans_and_marks_doubtful_cells():
    html = ParsedHtml(build_table(REPORT, header_rows=2, spans=REPORT_SPANS, doubtful=["12"])._repr_html_())
    header_spans = [(cell["rowspan"], cell["colspan"]) for tag, cell in html.elements if tag == "th"]
    assert header_spans == [("2", "1"), ("1", "2"), *[("1", "1")] * 6]
    assert [attributes["title"] for tag, attributes in html.elements if tag == "mark"] == ["crossed out"]
    assert {"-$1.50", "<0.05", "2.25**"} <= set(html.texts)


def test_notebook_page_keeps_markup_as_text():
    markup, box = '"><script>x</script>', Box(0, 0, 1, 1)
    values = [Value(markup, markup, box, 1, "doubtful", flags=(markup,), table=name) for name in (None, markup)]
    for page in (
        Page(markup, 1, 9, 9, lines=[Line([Token(markup, 1, box, flags=(markup,))])]),
        Page(markup, 1, 9, 9, values=values),
        build_table_page(build_table([[markup]], caption=markup), source=markup),
    ):
        html = ParsedHtml(page._repr_html_())
        assert "script" not in dict(html.elements)
        assert html.texts.count(markup) >= 2
