-- Format 1 of the frontier's tables. Times are Unix milliseconds.
-- Names and URLs are UTF-8 in bytea, because text cannot hold a NUL.

CREATE TABLE state (
    format int NOT NULL,
    identity bigint NOT NULL,
    paused boolean NOT NULL DEFAULT false,
    copy_unfinished boolean NOT NULL DEFAULT false,
    default_delay bigint,
    revision bigint NOT NULL DEFAULT 0,  -- Counts the changes to what all queues inherit.
    applied bigint NOT NULL DEFAULT 0,   -- The latest of them that has reached every queue.
    skew bigint NOT NULL DEFAULT 0,      -- How far the database's clock has been set forward.
    latest bigint NOT NULL DEFAULT 0     -- A recent time, before which the clock never goes back.
);

-- What queues inherit in every crawl. The empty key stands for all queues.
CREATE TABLE policies (key bytea PRIMARY KEY, delay bigint, crawl_limit bigint, priority bigint);

-- An operator's blocks. Crawl 0 stands for all crawls.
CREATE TABLE blocks (key bytea, crawl bigint, until bigint NOT NULL, PRIMARY KEY (key, crawl));

-- What a crawl's workers share. The crawl is given by its name.
CREATE TABLE shared_values (crawl bytea, key bytea, value bytea NOT NULL, PRIMARY KEY (crawl, key));

CREATE TABLE crawls (id bigint PRIMARY KEY, name bytea NOT NULL);

-- A crawl's totals are spread over several rows, so that servers seldom wait for each other.
CREATE TABLE totals (
    crawl bigint,
    part int,
    scheduled bigint NOT NULL,
    completed bigint NOT NULL,
    queues bigint NOT NULL,
    active_queues bigint NOT NULL,
    PRIMARY KEY (crawl, part)
) WITH (fillfactor = 20);

-- The rows of `queues` and `leases` change with every page. Their dead versions lie at the heads of
-- the indexes that hand-outs read, so they are vacuumed early and at full speed.
CREATE TABLE queues (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    crawl bigint NOT NULL,
    scheduled bigint NOT NULL DEFAULT 0,
    completed bigint NOT NULL DEFAULT 0,
    leased bigint NOT NULL DEFAULT 0,    -- Counts lapsed leases until they are reclaimed.
    arrivals bigint NOT NULL DEFAULT 0,  -- No URL of the queue has a higher arrival number.
    head_due bigint,                     -- When a URL without a lease is due.
    served_at bigint,
    turn bigint NOT NULL DEFAULT 0,      -- Orders the queues served in one millisecond.
    own_delay bigint,                    -- What was set on this queue itself...
    own_limit bigint,
    own_block bigint NOT NULL DEFAULT 0,
    delay bigint NOT NULL,               -- ...and what is in effect, given policies and blocks.
    crawl_limit bigint NOT NULL,
    blocked_until bigint NOT NULL,
    priority bigint NOT NULL,
    ready_at bigint GENERATED ALWAYS AS (
        CASE WHEN head_due IS NOT NULL AND (crawl_limit = 0 OR completed + leased < crawl_limit)
        THEN greatest(head_due, blocked_until, served_at + delay) END
    ) STORED,
    key bytea NOT NULL,
    UNIQUE (crawl, key)
) WITH (
    fillfactor = 70, autovacuum_vacuum_scale_factor = 0.005, autovacuum_vacuum_cost_delay = 0
);
CREATE INDEX lanes ON queues (crawl, priority, leased, ready_at, turn, id)
    WHERE ready_at IS NOT NULL;
CREATE SEQUENCE turns;

CREATE TABLE leases (
    queue bigint,
    hash bigint,
    crawl bigint NOT NULL,
    until bigint NOT NULL,
    holder bigint,
    PRIMARY KEY (queue, hash)
) WITH (
    autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);
CREATE INDEX lease_ends ON leases (until);

-- A hand-out does not write here, so a URL that is fetched once leaves one dead row behind.
-- No index can answer "the highest priority among those that are due", so a URL with a priority
-- waits by date like any other, and is ranked once it is due.
CREATE TABLE urls (
    queue bigint,
    hash bigint,
    created bigint NOT NULL,
    due bigint,                             -- NULL once completed.
    arrival bigint,
    priority bigint,
    ranked boolean NOT NULL,
    raised boolean NOT NULL DEFAULT false,  -- The priority is newer than that in the metadata.
    url bytea NOT NULL,
    metadata bytea,
    PRIMARY KEY (queue, hash)
) WITH (autovacuum_vacuum_scale_factor = 0.02, vacuum_truncate = false);
CREATE INDEX by_date ON urls (queue, due, arrival) WHERE due IS NOT NULL AND NOT ranked;
CREATE INDEX by_rank ON urls (queue, priority DESC, due, arrival) WHERE ranked;
-- The `+ 0` keeps the planner from taking `by_date` for this index's query.
CREATE INDEX unranked ON urls (queue, (due + 0)) WHERE priority <> 0 AND NOT ranked;
