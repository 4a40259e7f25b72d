-- Leases URLs. A lane is the queues of one crawl with the same priority and number of leases, in
-- the order in which they become ready. Only the heads of lanes are read, so a hand-out never meets
-- a queue that has to wait. It waits for no lock either: a locked queue is left for the next one.

-- The lanes whose queues have fewer than `budget` leases, each with the time of its first queue.
CREATE OR REPLACE FUNCTION lanes_within(only_crawl bigint, budget bigint)
RETURNS TABLE (lane_crawl bigint, lane_priority bigint, lane_leased bigint, first_ready bigint)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    lowest CONSTANT bigint := -9223372036854775807;
    highest CONSTANT bigint := 9223372036854775807;
BEGIN
    lane_crawl := coalesce(only_crawl, lowest);
    lane_priority := lowest;
    lane_leased := -1;
    LOOP
        SELECT crawl, priority, leased, ready_at
        INTO lane_crawl, lane_priority, lane_leased, first_ready FROM queues
        WHERE (crawl, priority, leased) >= (lane_crawl, lane_priority, lane_leased + 1)
          AND ready_at IS NOT NULL
        ORDER BY crawl, priority, leased, ready_at LIMIT 1;
        EXIT WHEN NOT FOUND OR lane_crawl <> only_crawl;
        IF lane_leased < budget THEN
            RETURN NEXT;
        ELSE
            lane_leased := highest - 1;
        END IF;
    END LOOP;
END $$;

-- Ends leases of a locked queue. Its URLs have kept their places meanwhile.
CREATE OR REPLACE FUNCTION end_leases(queue_id bigint, ending_by bigint, only_holder bigint)
RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    released bigint;
BEGIN
    -- The `+ 0` keeps the planner to the primary key.
    DELETE FROM leases WHERE queue = queue_id AND until + 0 <= ending_by
        AND (only_holder IS NULL OR holder = only_holder);
    GET DIAGNOSTICS released = ROW_COUNT;
    UPDATE queues SET leased = leased - released, head_due = first_due(id) WHERE id = queue_id;
END $$;

CREATE OR REPLACE FUNCTION release_leases(crawl_name bytea, only_holder bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    queue_id bigint;
    held bigint[] := ARRAY(
        SELECT DISTINCT queue FROM leases WHERE (only_holder IS NULL OR holder = only_holder)
        AND (crawl_name IS NULL OR crawl = crawl_number(crawl_name)));
BEGIN
    PERFORM lock_settings(false);
    FOR queue_id IN
        SELECT id FROM (SELECT id, crawl, key FROM queues WHERE id = ANY (held) OFFSET 0) AS found
        ORDER BY crawl, key
    LOOP
        PERFORM FROM queues WHERE id = queue_id FOR NO KEY UPDATE;
        PERFORM end_leases(queue_id, 9223372036854775807, only_holder);
    END LOOP;
END $$;

-- The first `room` URLs of a locked queue that are due and have no lease.
CREATE OR REPLACE FUNCTION first_urls(now bigint, queue_id bigint, room bigint) RETURNS SETOF urls
LANGUAGE plpgsql AS $$
DECLARE
    newly_due bigint;
BEGIN
    -- The limit keeps a hand-out short when a great many URLs fall due together.
    FOR newly_due IN
        SELECT hash FROM urls
        WHERE queue = queue_id AND priority <> 0 AND NOT ranked AND due + 0 <= now
        ORDER BY due + 0 LIMIT 5000
    LOOP
        UPDATE urls SET ranked = true WHERE queue = queue_id AND hash = newly_due;
    END LOOP;
    RETURN QUERY
        (SELECT * FROM urls
         WHERE queue = queue_id AND ranked AND priority > 0 AND NOT is_leased(queue, hash)
         ORDER BY priority DESC, due, arrival LIMIT room)
        UNION ALL
        (SELECT * FROM urls
         WHERE queue = queue_id AND NOT ranked AND due <= now AND NOT is_leased(queue, hash)
         ORDER BY due, arrival LIMIT room)
        UNION ALL
        (SELECT * FROM urls
         WHERE queue = queue_id AND ranked AND priority < 0 AND NOT is_leased(queue, hash)
         ORDER BY priority DESC, due, arrival LIMIT room)
        LIMIT room;
END $$;

CREATE OR REPLACE FUNCTION take(
    now bigint, crawl_name bytea, only_key bytea, max_queues bigint, budget bigint,
    max_urls bigint, lease bigint, taker bigint
) RETURNS TABLE (taken bytea, its_key bytea, its_crawl bytea, packed bytea, raised_to bigint)
LANGUAGE plpgsql AS $$
DECLARE
    only_crawl bigint := crawl_number(crawl_name);
    candidates bigint[];
    queue_id bigint;
    ready record;
    next_url urls;
    handed bigint;
BEGIN
    IF (SELECT paused FROM state) THEN
        RETURN;
    END IF;
    FOR queue_id IN
        SELECT DISTINCT queue
        FROM (SELECT queue FROM leases WHERE until <= now ORDER BY until LIMIT 10000) AS lapsed
    LOOP
        PERFORM FROM queues WHERE id = queue_id FOR NO KEY UPDATE SKIP LOCKED;
        IF FOUND THEN
            PERFORM end_leases(queue_id, now, NULL);
        END IF;
    END LOOP;

    IF only_key IS NULL THEN
        -- Some are spare, since another server may be serving the first.
        candidates := ARRAY(
            SELECT id FROM lanes_within(only_crawl, budget), LATERAL (
                SELECT id, ready_at, turn FROM queues
                WHERE crawl = lane_crawl AND priority = lane_priority AND leased = lane_leased
                  AND ready_at <= now
                ORDER BY ready_at, turn, id LIMIT 2 * least(max_queues, max_urls)) AS heads
            WHERE first_ready <= now ORDER BY lane_priority DESC, ready_at, turn, id);
    ELSE
        candidates := ARRAY(
            SELECT id FROM (
                SELECT id, ready_at, turn FROM queues WHERE key = only_key
                AND crawl = ANY (ARRAY(SELECT id FROM crawls WHERE id = coalesce(only_crawl, id)))
                OFFSET 0) AS named
            ORDER BY ready_at, turn, id);
    END IF;

    FOREACH queue_id IN ARRAY candidates LOOP
        EXIT WHEN max_queues = 0 OR max_urls = 0;
        -- What is leased counts towards a limit, or a large hand-out would overshoot it.
        SELECT crawl, key, (SELECT name FROM crawls WHERE id = crawl),
            least(budget, nullif(crawl_limit, 0) - completed) - leased AS room
        INTO ready FROM queues WHERE id = queue_id AND (ready_at <= now AND leased < budget) IS TRUE
        FOR NO KEY UPDATE SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;
        handed := 0;
        FOR next_url IN SELECT * FROM first_urls(now, queue_id, least(ready.room, max_urls)) LOOP
            INSERT INTO leases VALUES (queue_id, next_url.hash, ready.crawl, now + lease, taker);
            taken := next_url.url;
            its_key := ready.key;
            its_crawl := ready.name;
            packed := next_url.metadata;
            raised_to := CASE WHEN next_url.raised THEN next_url.priority END;
            handed := handed + 1;
            RETURN NEXT;
        END LOOP;
        UPDATE queues SET
            leased = leased + handed, head_due = first_due(id), served_at = now,
            turn = nextval('turns')
        WHERE id = queue_id;
        max_queues := max_queues - 1;
        max_urls := max_urls - handed;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION next_due(now bigint, crawl_name bytea, budget bigint) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
    only_crawl bigint := crawl_number(crawl_name);
    first bigint := (SELECT min(first_ready) FROM lanes_within(only_crawl, budget));
    lease record;
    seen bigint[] := '{}';
BEGIN
    -- The end of a lease may make a queue ready sooner. A queue with more leases than it has room
    -- for must wait for as many more to end.
    FOR lease IN
        SELECT queue, until FROM leases WHERE crawl = coalesce(only_crawl, crawl) ORDER BY until
    LOOP
        EXIT WHEN lease.until >= first;
        CONTINUE WHEN lease.queue = ANY (seen);
        seen := seen || lease.queue;
        first := least(first, (
            SELECT greatest(blocked_until, served_at + delay, (
                SELECT until FROM leases WHERE queue = lease.queue ORDER BY until + 0
                OFFSET greatest(leased - least(budget, nullif(crawl_limit, 0) - completed), 0)
                LIMIT 1))
            FROM queues WHERE id = lease.queue AND (crawl_limit = 0 OR completed < crawl_limit)));
    END LOOP;
    -- A pause can end at any moment, and must not look like the end of the crawl.
    IF first IS NOT NULL AND (SELECT paused FROM state) THEN
        RETURN greatest(first, now + 1000);
    END IF;
    RETURN first;
END $$;
