"""The frontier's tables. Every time is in Unix milliseconds."""

from crawlkit.sqlite import stored_clock

_FORMAT_1 = (
    "CREATE TABLE state (paused INTEGER NOT NULL, default_delay INTEGER)",
    "INSERT INTO state VALUES (0, NULL)",
    # What queues inherit in every crawl. The empty key stands for all queues.
    """CREATE TABLE policies (
        key TEXT PRIMARY KEY, delay INTEGER, crawl_limit INTEGER, priority INTEGER
    ) WITHOUT ROWID""",
    """CREATE TABLE crawls (
        id INTEGER PRIMARY KEY,
        name TEXT NOT NULL UNIQUE,
        scheduled INTEGER NOT NULL DEFAULT 0,
        completed INTEGER NOT NULL DEFAULT 0,
        queues INTEGER NOT NULL DEFAULT 0,
        active_queues INTEGER NOT NULL DEFAULT 0
    )""",
    # A row without URLs only holds settings for a queue to come, and is neither counted nor listed.
    """CREATE TABLE queues (
        id INTEGER PRIMARY KEY,
        crawl INTEGER NOT NULL,
        key TEXT NOT NULL,
        scheduled INTEGER NOT NULL DEFAULT 0,
        completed INTEGER NOT NULL DEFAULT 0,
        leased INTEGER NOT NULL DEFAULT 0,     -- Counts lapsed leases until they are reclaimed.
        arrivals INTEGER NOT NULL DEFAULT 0,   -- Numbers the URLs as they are scheduled.
        head_due INTEGER,                      -- When a URL without a lease is due.
        served_at INTEGER NOT NULL DEFAULT 0,
        turn INTEGER NOT NULL DEFAULT 0,       -- Orders the queues served in one millisecond.
        blocked_until INTEGER NOT NULL DEFAULT 0,
        own_delay INTEGER,                     -- What was set on this queue itself...
        own_limit INTEGER,
        delay INTEGER NOT NULL DEFAULT 0,      -- ...and what is in effect, given the policies.
        crawl_limit INTEGER NOT NULL DEFAULT 0,
        priority INTEGER NOT NULL DEFAULT 0,
        opens_at INTEGER AS (
            CASE WHEN crawl_limit = 0 OR completed + leased < crawl_limit
            THEN max(blocked_until, served_at + delay * (served_at > 0)) END
        ),
        ready_at INTEGER AS (max(opens_at, head_due)),  -- NULL if either is.
        UNIQUE (crawl, key)
    )""",
    """CREATE INDEX lanes ON queues (crawl, priority, leased, ready_at, turn)
       WHERE ready_at IS NOT NULL""",
    """CREATE TRIGGER count_by_crawl AFTER UPDATE OF scheduled, completed ON queues
       WHEN new.scheduled != old.scheduled OR new.completed != old.completed
       BEGIN
           UPDATE crawls SET
               scheduled = scheduled + new.scheduled - old.scheduled,
               completed = completed + new.completed - old.completed,
               queues = queues + (new.scheduled + new.completed > 0)
                               - (old.scheduled + old.completed > 0),
               active_queues = active_queues + (new.scheduled > 0) - (old.scheduled > 0)
           WHERE id = new.crawl;
       END""",
    # New rows go to the end, and only the narrow index of hashes is written at random. In older
    # files (queue, hash) is the key of the table itself, which every statement works with too.
    """CREATE TABLE urls (
        queue INTEGER NOT NULL,
        hash INTEGER NOT NULL,
        due INTEGER,           -- NULL once completed.
        arrival INTEGER,
        leased_until INTEGER,
        created INTEGER NOT NULL,
        url TEXT NOT NULL,
        metadata BLOB,
        rank INTEGER,          -- NULL without a priority. See priorities.py.
        holder INTEGER,        -- Who has the lease, if they gave a name.
        UNIQUE (queue, hash)
    )""",
    """CREATE INDEX waiting ON urls (queue, due, arrival)
       WHERE due IS NOT NULL AND leased_until IS NULL AND coalesce(rank, 0) = 0""",
    """CREATE INDEX ranked ON urls (queue, rank DESC, due, arrival)
       WHERE rank != 0 AND leased_until IS NULL""",
    "CREATE INDEX ripening ON urls (queue, due) WHERE rank = 0 AND leased_until IS NULL",
    "CREATE INDEX leases ON urls (leased_until) WHERE leased_until IS NOT NULL",
)

_FORMAT_2 = (
    # An operator's blocks. The empty name stands for all crawls.
    """CREATE TABLE blocks (
        key TEXT NOT NULL, crawl TEXT NOT NULL, until INTEGER NOT NULL, PRIMARY KEY (key, crawl)
    ) WITHOUT ROWID""",
    # What a crawler asked for. `blocked_until` is the later of this and the operator's block.
    "ALTER TABLE queues ADD COLUMN own_block INTEGER NOT NULL DEFAULT 0",
    "UPDATE queues SET own_block = blocked_until WHERE blocked_until",
    stored_clock.SCHEMA,
    "INSERT INTO clock SELECT 0, coalesce(max(served_at), 0) / 1000.0, 0 FROM queues",
)

UPGRADES = (_FORMAT_1, _FORMAT_2)
"""The statements at index n turn format n into the next. Format 0 is an empty file."""
FORMAT_VERSION = len(UPGRADES)
