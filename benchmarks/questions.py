"""What people ask of the reference manuals, and each manual's own pages on the subject."""

POSTGRES, PYTHON, SQLITE = "postgresql-doc-15", "python3.11-doc", "sqlite3-doc"

# Where two manuals have a page on the subject, either is an answer.
QUESTIONS = {
    "create index": {POSTGRES: ["sql-createindex"], SQLITE: ["lang_createindex"]},
    "asyncio subprocess": {PYTHON: ["library/asyncio-subprocess"]},
    "write-ahead logging": {POSTGRES: ["wal-intro"], SQLITE: ["wal"]},
    "os.path.join": {PYTHON: ["library/os.path"]},
    "regular expressions": {PYTHON: ["library/re", "howto/regex"]},
    "window functions": {
        POSTGRES: ["tutorial-window", "functions-window"],
        SQLITE: ["windowfunctions"],
    },
    "pg_dump": {POSTGRES: ["app-pgdump"]},
    "transaction isolation": {POSTGRES: ["transaction-iso"], SQLITE: ["isolation"]},
    "foreign keys": {POSTGRES: ["tutorial-fk", "ddl-constraints"], SQLITE: ["foreignkeys"]},
    "full text search": {POSTGRES: ["textsearch"], SQLITE: ["fts5", "fts3"]},
    "dataclasses": {PYTHON: ["library/dataclasses"]},
    "virtual environments": {PYTHON: ["library/venv", "tutorial/venv"]},
    "logical replication": {POSTGRES: ["logical-replication"]},
    "pragma statements": {SQLITE: ["pragma"]},
    "sqlite date and time functions": {SQLITE: ["lang_datefunc"]},
    "command line argument parsing": {PYTHON: ["library/argparse", "howto/argparse"]},
    "table partitioning": {POSTGRES: ["ddl-partitioning"]},
    "extending python with C++": {PYTHON: ["extending/extending"]},
    "what's new in python 3.11": {PYTHON: ["whatsnew/3.11"]},
    "sqlite3_prepare_v2": {SQLITE: ["c3ref/prepare"]},
}
