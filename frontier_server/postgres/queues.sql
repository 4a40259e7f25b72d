-- Queues: their locks, their counters and their settings.
--
-- These rules rule out deadlocks. A queue's URLs and leases change only under the lock on its row.
-- Whoever waits for such locks takes them in the order of (crawl, key). Totals come last.
--
-- Large tables are read by their keys and never joined, so a plan that was made for an empty
-- frontier is also right for a full one.

-- The frontier's time. `counted` is what the server expects it to be.
--
-- A restore can replace the tables under an open connection. The error makes the server connect
-- anew, and so learn that writes are missing.
CREATE OR REPLACE FUNCTION checked_time(counted bigint, tolerance bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    now bigint := (SELECT (date_part('epoch', clock_timestamp()) * 1000)::bigint - skew FROM state);
BEGIN
    IF (SELECT tableoid::text FROM state) <> current_setting('fluxcrawl.state_table') THEN
        RAISE 'the frontier was replaced';
    END IF;
    IF abs(now - counted) > tolerance THEN
        RAISE 'the clock has jumped' USING ERRCODE = 'FC001';
    END IF;
    RETURN now;
END $$;

-- Undoes a write whose client may be on another server by now, and have written something newer.
CREATE OR REPLACE FUNCTION is_in_time(deadline bigint) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    IF date_part('epoch', clock_timestamp()) * 1000 > deadline THEN
        RAISE 'the write came too late' USING ERRCODE = 'FC002';
    END IF;
    RETURN true;
END $$;

CREATE OR REPLACE FUNCTION crawl_number(name bytea) RETURNS bigint
LANGUAGE sql IMMUTABLE AS $$
    SELECT ('x' || encode(substr(sha256(name), 1, 8), 'hex'))::bit(64)::bigint
$$;

CREATE OR REPLACE FUNCTION inherit() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    policy policies;
    defaults policies;
BEGIN
    SELECT * INTO policy FROM policies WHERE key = NEW.key;
    SELECT * INTO defaults FROM policies WHERE key = '';
    NEW.delay := coalesce(
        NEW.own_delay, policy.delay, (SELECT default_delay FROM state), defaults.delay, 0);
    NEW.crawl_limit := coalesce(NEW.own_limit, policy.crawl_limit, defaults.crawl_limit, 0);
    NEW.priority := coalesce(policy.priority, 0);
    NEW.blocked_until := greatest(NEW.own_block, (
        SELECT max(until) FROM blocks WHERE key = NEW.key AND crawl IN (0, NEW.crawl)));
    RETURN NEW;
END $$;

-- Whoever changes what queues inherit takes this lock `alone`, and so misses no queue that is
-- being created at the same moment.
CREATE OR REPLACE FUNCTION lock_settings(alone boolean) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF alone THEN
        LOCK TABLE policies IN EXCLUSIVE MODE;
    ELSE
        LOCK TABLE policies IN ROW SHARE MODE;
    END IF;
END $$;

-- Locks queues, creating those that are new. Returns their ids, and an arrival number that is
-- as high as any of theirs.
CREATE OR REPLACE FUNCTION lock_queues(
    names bytea[], keys bytea[], OUT ids bigint[], OUT last_arrival bigint
) LANGUAGE plpgsql AS $$
DECLARE
    wanted record;
    queue record;
BEGIN
    PERFORM lock_settings(false);
    ids := array_fill(0::bigint, ARRAY[cardinality(keys)]);
    FOR wanted IN
        SELECT crawl_number(name) AS crawl, key, name, slot
        FROM unnest(names, keys) WITH ORDINALITY AS given (name, key, slot) ORDER BY 1, 2
    LOOP
        LOOP
            SELECT id, arrivals INTO queue FROM queues
            WHERE crawl = wanted.crawl AND key = wanted.key FOR NO KEY UPDATE;
            EXIT WHEN FOUND;
            INSERT INTO crawls VALUES (wanted.crawl, wanted.name) ON CONFLICT DO NOTHING;
            INSERT INTO queues (crawl, key) VALUES (wanted.crawl, wanted.key)
            ON CONFLICT DO NOTHING;
        END LOOP;
        ids[wanted.slot] := queue.id;
        last_arrival := greatest(last_arrival, queue.arrivals);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION is_leased(queue bigint, hash bigint) RETURNS boolean
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN EXISTS (SELECT FROM leases WHERE leases.queue = $1 AND leases.hash = $2);
END $$;

-- The earliest due date of a URL without a lease; or, if that is past, some past one.
CREATE OR REPLACE FUNCTION first_due(id bigint) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
BEGIN
    RETURN least(
        (SELECT due FROM urls
         WHERE queue = id AND due IS NOT NULL AND NOT ranked AND NOT is_leased(queue, hash)
         ORDER BY due, arrival LIMIT 1),
        (SELECT due FROM urls WHERE queue = id AND ranked AND NOT is_leased(queue, hash)
         ORDER BY priority DESC, due, arrival LIMIT 1));
END $$;

-- Adds to the counters of locked queues, and to their crawls' totals. If the only change is that
-- URLs were added with one due date, giving it as `added_due` saves looking for the first.
CREATE OR REPLACE FUNCTION recount(
    ids bigint[], more_scheduled bigint[], more_completed bigint[], more_leased bigint[],
    last_arrival bigint, added_due bigint DEFAULT NULL
) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    WITH changed AS (
        UPDATE queues SET
            scheduled = scheduled + more_scheduled[array_position(ids, id)],
            completed = completed + coalesce(more_completed[array_position(ids, id)], 0),
            leased = leased + coalesce(more_leased[array_position(ids, id)], 0),
            arrivals = greatest(arrivals, last_arrival),
            head_due = CASE WHEN added_due IS NULL THEN first_due(id)
                            ELSE least(head_due, added_due) END
        WHERE id = ANY (ids)
        RETURNING crawl, scheduled, completed,
            scheduled - more_scheduled[array_position(ids, id)] AS old_scheduled,
            completed - coalesce(more_completed[array_position(ids, id)], 0) AS old_completed
    )
    INSERT INTO totals
    SELECT crawl, pg_backend_pid() % 16,
        sum(scheduled - old_scheduled), sum(completed - old_completed),
        sum((scheduled + completed > 0)::int - (old_scheduled + old_completed > 0)::int),
        sum((scheduled > 0)::int - (old_scheduled > 0)::int)
    FROM changed GROUP BY crawl ORDER BY crawl
    ON CONFLICT (crawl, part) DO UPDATE SET
        scheduled = totals.scheduled + excluded.scheduled,
        completed = totals.completed + excluded.completed,
        queues = totals.queues + excluded.queues,
        active_queues = totals.active_queues + excluded.active_queues;
END $$;

-- Sets what is not NULL.
CREATE OR REPLACE FUNCTION configure(
    names bytea[], keys bytea[], delays bigint[], limits bigint[], ends bigint[], served bigint[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := (lock_queues(names, keys)).ids;
BEGIN
    FOR slot IN 1 .. cardinality(ids) LOOP
        UPDATE queues SET
            own_delay = coalesce(delays[slot], own_delay),
            own_limit = coalesce(limits[slot], own_limit),
            own_block = coalesce(ends[slot], own_block),
            served_at = coalesce(served[slot], served_at)
        WHERE id = ids[slot];
    END LOOP;
END $$;

-- A time that is past lifts the block, and a crawler's pause too.
CREATE OR REPLACE FUNCTION set_operator_block(
    now bigint, crawl_name bytea, blocked bytea, ends bigint
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    only_crawl bigint := crawl_number(crawl_name);
BEGIN
    PERFORM lock_settings(true);
    DELETE FROM blocks
    WHERE until <= now OR key = blocked AND crawl = coalesce(only_crawl, crawl);
    IF ends > now THEN
        INSERT INTO crawls SELECT only_crawl, crawl_name WHERE crawl_name IS NOT NULL
        ON CONFLICT DO NOTHING;
        INSERT INTO blocks VALUES (blocked, coalesce(only_crawl, 0), ends);
    END IF;
    UPDATE queues SET own_block = CASE WHEN ends > now THEN own_block ELSE 0 END
    WHERE key = blocked
      AND crawl = ANY (ARRAY(SELECT id FROM crawls WHERE id = coalesce(only_crawl, id)));
END $$;

-- These two return a revision if it has yet to reach all queues. See `apply_defaults`.
CREATE OR REPLACE FUNCTION set_default_delay(wanted bigint) RETURNS bigint
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM lock_settings(true);
    UPDATE state SET default_delay = wanted, revision = revision + 1
    WHERE default_delay IS DISTINCT FROM wanted;
    RETURN (SELECT revision FROM state WHERE revision > applied);
END $$;

CREATE OR REPLACE FUNCTION set_policies(
    keys bytea[], delays bigint[], limits bigint[], priorities bigint[]
) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    wanted policies[] := ARRAY(
        SELECT ROW(given.*)::policies FROM unnest(keys, delays, limits, priorities) AS given
        ORDER BY 1);
BEGIN
    PERFORM lock_settings(true);
    IF wanted <> ARRAY(SELECT policies FROM policies ORDER BY key) THEN
        DELETE FROM policies;
        INSERT INTO policies SELECT * FROM unnest(wanted);
        UPDATE state SET revision = revision + 1, default_delay = CASE  -- The newer setting wins.
            WHEN (SELECT delay FROM policies WHERE key = '') IS NULL THEN default_delay END;
    END IF;
    RETURN (SELECT revision FROM state WHERE revision > applied);
END $$;

-- Has some of a crawl's queues inherit anew, from the key `start` on. Returns the last one's key.
CREATE OR REPLACE FUNCTION apply_defaults(crawl_name bytea, start bytea, most int) RETURNS bytea
LANGUAGE plpgsql AS $$
DECLARE
    queue record;
    last_key bytea;
BEGIN
    PERFORM lock_settings(false);
    FOR queue IN
        SELECT id, key FROM queues WHERE crawl = crawl_number(crawl_name) AND key >= start
        ORDER BY key LIMIT most FOR NO KEY UPDATE
    LOOP
        UPDATE queues SET own_block = own_block WHERE id = queue.id;
        last_key := queue.key;
    END LOOP;
    RETURN last_key;
END $$;

-- A service makes a crawl for each job, and those that were deleted must not pile up.
CREATE OR REPLACE FUNCTION forget_if_empty(crawl_name bytea) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    emptied bigint := crawl_number(crawl_name);
BEGIN
    IF EXISTS (SELECT FROM queues WHERE crawl = emptied) THEN
        RETURN;
    END IF;
    PERFORM lock_settings(true);
    IF NOT EXISTS (SELECT FROM queues WHERE crawl = emptied)
        AND NOT EXISTS (SELECT FROM blocks WHERE crawl = emptied)
    THEN
        DELETE FROM totals WHERE crawl = emptied;
        DELETE FROM crawls WHERE id = emptied;
    END IF;
END $$;
