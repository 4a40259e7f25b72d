-- Small values that a crawl's workers share. Rows are locked in the order of their keys.

CREATE OR REPLACE FUNCTION swap_values(crawl_name bytea, keys bytea[], conditions bigint[],
    olds bytea[], news bytea[]) RETURNS bytea[]
LANGUAGE plpgsql AS $$
DECLARE
    held bytea[] := news;
    swap record;
BEGIN
    FOR swap IN
        SELECT * FROM unnest(keys, conditions, olds, news)
            WITH ORDINALITY AS given (key, conditional, old_value, new_value, place)
        ORDER BY key, place
    LOOP
        IF swap.conditional = 0 OR (swap.old_value = '' AND swap.new_value != '') THEN
            INSERT INTO shared_values VALUES (crawl_name, swap.key, swap.new_value)
            ON CONFLICT (crawl, key) DO UPDATE SET value = excluded.value
            WHERE shared_values.value != excluded.value
                AND (swap.conditional = 0 OR shared_values.value = '');
        ELSIF swap.old_value != swap.new_value THEN
            UPDATE shared_values SET value = swap.new_value
            WHERE crawl = crawl_name AND key = swap.key AND value = swap.old_value;
        END IF;
        held[swap.place] := coalesce(
            (SELECT value FROM shared_values WHERE crawl = crawl_name AND key = swap.key), ''
        );
    END LOOP;
    RETURN held;
END $$;
