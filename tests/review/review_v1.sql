-- A review as schema version 1 stored it. Never change this file: later releases must open it as it is.
CREATE TABLE pages (
    id INTEGER PRIMARY KEY AUTOINCREMENT, path BLOB, number INTEGER, name BLOB, position INTEGER DEFAULT -1,
    stamp TEXT, digest TEXT, options TEXT, record BLOB, error TEXT, pending INTEGER DEFAULT 0,
    doubtful INTEGER DEFAULT 0, confidence REAL DEFAULT 1, unflagged INTEGER DEFAULT 0, reviewed INTEGER DEFAULT 0,
    UNIQUE (path, number)
);
CREATE INDEX pages_by_content ON pages (digest, number);
CREATE INDEX pages_by_doubt ON pages (NOT doubtful, confidence, position, id);
CREATE INDEX pages_by_position ON pages (position, id);
CREATE TABLE decisions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT, size INTEGER, number INTEGER, box TEXT, text TEXT
);
CREATE INDEX decisions_by_page ON decisions (digest, number);
CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT);
INSERT INTO pages (path, number, name, digest, options, record) VALUES (
    CAST('uploads/d1' AS BLOB), 1, CAST('old.png' AS BLOB), 'd1',
    '{"table": false, "words": false, "pattern": null, "form": null}',
    CAST('{"source": "old.png", "page": 1, "width": 120, "height": 40, "rotation": 0.0, "lines": [{"tokens": [
        {"text": "125", "confidence": 0.6, "box": [10, 10, 40, 20], "characters": [],
         "alternatives": [{"text": "12.5", "confidence": 0.4}], "reason": "low confidence", "is_number": true},
        {"text": "8", "confidence": 0.99, "box": [70, 10, 14, 20],
         "characters": [{"text": "8", "confidence": 0.99, "box": [70, 10, 14, 20]}],
         "alternatives": [], "reason": null, "is_number": true}
    ]}], "tables": [], "dpi": null, "with_words": false, "values": []}' AS BLOB)
);
INSERT INTO decisions (digest, size, number, box, text) VALUES ('d1', 321, 1, '[10, 10, 40, 20]', '12.5');
PRAGMA user_version = 1;
