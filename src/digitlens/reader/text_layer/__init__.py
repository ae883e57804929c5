"""Reading a born-digital PDF page from its text layer, and the rest of such a page from its pixels."""
