-- Storing URLs. Each URL's `slot` is the position of its queue in `names` and `keys`.

-- Returns the positions of the URLs that were new. One that is repeated has a negative slot.
CREATE OR REPLACE FUNCTION discover(
    now bigint, names bytea[], keys bytea[],
    slots bigint[], hashes bigint[], texts bytea[], packed bytea[], priorities bigint[]
) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
    base bigint;
    positions bigint[];
    grown bigint[];
    counts bigint[];
    given record;
BEGIN
    SELECT * INTO ids, base FROM lock_queues(names, keys);
    WITH inserted AS (
        INSERT INTO urls (queue, hash, created, due, arrival, priority, ranked, url, metadata)
        SELECT ids[slot], hash, now, now, base + n, priority, (priority <> 0) IS TRUE, url, metadata
        FROM unnest(slots, hashes, texts, packed, priorities)
            WITH ORDINALITY AS each (slot, hash, url, metadata, priority, n)
        -- Under the queue's lock this is as safe as ON CONFLICT, and it is quicker.
        WHERE slot > 0
          AND (SELECT true FROM urls WHERE queue = ids[slot] AND urls.hash = each.hash) IS NULL
        RETURNING queue, arrival - base AS n
    ), by_queue AS (
        SELECT queue, count(*) FROM inserted GROUP BY queue
    )
    SELECT ARRAY(SELECT n FROM inserted), array_agg(queue), array_agg(count)
    INTO positions, grown, counts FROM by_queue;
    FOR given IN
        SELECT * FROM unnest(slots, hashes, priorities) AS each (slot, hash, priority)
        WHERE cardinality(priorities) > 0 AND priority IS NOT NULL
    LOOP
        UPDATE urls SET
            priority = given.priority, raised = true, ranked = given.priority <> 0 AND due <= now
        WHERE queue = ids[abs(given.slot)] AND hash = given.hash AND due IS NOT NULL
          AND given.priority >= coalesce(priority + 1, 0);
    END LOOP;
    IF grown IS NOT NULL THEN
        PERFORM recount(grown, counts, NULL, NULL, base + cardinality(slots), now);
    END IF;
    RETURN positions;
END $$;

CREATE OR REPLACE FUNCTION update_urls(
    now bigint, names bytea[], keys bytea[],
    slots bigint[], hashes bigint[], texts bytea[], packed bytea[], priorities bigint[],
    dates bigint[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[];
    base bigint;
    scheduled bigint[] := array_fill(0::bigint, ARRAY[cardinality(keys)]);
    completed bigint[] := scheduled;
    leased bigint[] := scheduled;
    given record;
    old_due bigint;
    slot int;
BEGIN
    SELECT * INTO ids, base FROM lock_queues(names, keys);
    FOR given IN
        SELECT *, (priority <> 0 AND due <= now) IS TRUE AS ranked
        FROM unnest(slots, hashes, texts, packed, priorities, dates)
            WITH ORDINALITY AS each (queue_slot, hash, url, metadata, priority, due, n)
    LOOP
        slot := given.queue_slot;
        SELECT due INTO old_due FROM urls WHERE queue = ids[slot] AND hash = given.hash;
        IF FOUND THEN
            scheduled[slot] := scheduled[slot] - (old_due IS NOT NULL)::int;
            completed[slot] := completed[slot] - (old_due IS NULL)::int;
            UPDATE urls SET
                due = given.due, arrival = base + given.n, priority = given.priority,
                ranked = given.ranked, raised = false, metadata = given.metadata
            WHERE queue = ids[slot] AND hash = given.hash;
            DELETE FROM leases WHERE queue = ids[slot] AND hash = given.hash;
            leased[slot] := leased[slot] - FOUND::int;
        ELSE
            INSERT INTO urls (queue, hash, created, due, arrival, priority, ranked, url, metadata)
            VALUES (ids[slot], given.hash, now, given.due, base + given.n, given.priority,
                    given.ranked, given.url, given.metadata);
        END IF;
        scheduled[slot] := scheduled[slot] + (given.due IS NOT NULL)::int;
        completed[slot] := completed[slot] + (given.due IS NULL)::int;
    END LOOP;
    PERFORM recount(ids, scheduled, completed, leased, base + cardinality(slots));
END $$;

-- Adds URLs as another frontier had them. One that is here already stays as it is.
CREATE OR REPLACE FUNCTION restore_urls(
    now bigint, names bytea[], keys bytea[],
    slots bigint[], hashes bigint[], texts bytea[], packed bytea[], priorities bigint[],
    dates bigint[], creations bigint[], arrivals bigint[]
) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    ids bigint[] := (lock_queues(names, keys)).ids;
    added record;
BEGIN
    WITH inserted AS (
        INSERT INTO urls (queue, hash, created, due, arrival, priority, ranked, url, metadata)
        SELECT ids[slot], hash, created, due, arrival, priority,
            (priority <> 0 AND due <= now) IS TRUE, url, metadata
        FROM unnest(slots, hashes, texts, packed, priorities, dates, creations, arrivals)
            AS each (slot, hash, url, metadata, priority, due, created, arrival)
        ON CONFLICT DO NOTHING RETURNING queue, due, arrival
    ), by_queue AS (
        SELECT queue, count(due) AS scheduled, count(*) - count(due) AS completed,
            max(arrival) AS arrival
        FROM inserted GROUP BY queue
    )
    SELECT array_agg(queue) AS ids, array_agg(scheduled) AS scheduled,
        array_agg(completed) AS completed, max(arrival) AS arrival
    INTO added FROM by_queue;
    PERFORM recount(added.ids, added.scheduled, added.completed, NULL, added.arrival);
END $$;

-- Looks at `most` URLs of a queue, from the hash `start` on, and deletes those that were created
-- before a time. Without a time it deletes all, and in the end the queue. `last_hash` is NULL when
-- there are no more.
CREATE OR REPLACE FUNCTION purge(
    crawl_name bytea, queue_key bytea, created_before bigint, start bigint, most int,
    OUT removed bigint, OUT last_hash bigint
) LANGUAGE plpgsql AS $$
DECLARE
    queue_id bigint;
    hashes bigint[];
    unscheduled bigint;
    released bigint;
BEGIN
    PERFORM lock_settings(false);
    SELECT id INTO queue_id FROM queues
    WHERE crawl = crawl_number(crawl_name) AND key = queue_key FOR NO KEY UPDATE;
    SELECT array_agg(hash) FILTER (WHERE created_before IS NULL OR created < created_before),
        CASE WHEN count(*) = most THEN max(hash) END
    INTO hashes, last_hash
    FROM (SELECT hash, created FROM urls WHERE queue = queue_id AND hash >= start
          ORDER BY hash LIMIT most) AS page;
    WITH deleted AS (DELETE FROM urls WHERE queue = queue_id AND hash = ANY (hashes) RETURNING due)
    SELECT count(*), count(due) INTO removed, unscheduled FROM deleted;
    IF removed > 0 THEN
        DELETE FROM leases WHERE queue = queue_id AND hash = ANY (hashes);
        GET DIAGNOSTICS released = ROW_COUNT;
        PERFORM recount(
            ARRAY[queue_id], ARRAY[-unscheduled], ARRAY[unscheduled - removed], ARRAY[-released], 0);
    END IF;
    IF created_before IS NULL THEN
        DELETE FROM queues WHERE id = queue_id AND scheduled + completed = 0;
    END IF;
END $$;
