"""Reading pages of one layout into named, checked values. The public class is `reading.FormReader`.

`definition` parses the form file. With a reference image, `template` prepares it, `registration` maps it to each page,
and `fields` and `marks` read each box. Without one, `table_selection` chooses among the page's tables. `table_rows`
numbers a table's rows, `row_kinds` assigns their kinds, and `checks` tests the values.
"""

__all__: list[str] = []
