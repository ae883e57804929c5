"""Pages of tables as geometry alone (token boxes, texts and ruling lines), to train the table structure network."""
