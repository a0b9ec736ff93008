-- The sessions to write: every booking, and a sample of each day's walk-aways. Their weights add up to the day's
-- shopping trips, since they also stand for the trips in doubt: those that an unmatched booking ended, and the rest.
WITH booked AS (
    SELECT
        m.session_id, f.search_id, f.office, f.origin_city, f.destination_city, f.searched_at, f.ended_at, m.one_way,
        f.day
    FROM (SELECT session_id, one_way, {search_key} AS search_key FROM outcomes WHERE reason IS NULL) m
    JOIN fates f ON f.search_key = m.search_key
    WHERE f.fate = 'booked'
),
lost AS (
    SELECT c.day, d.search_office AS office
    FROM (
        SELECT * FROM doubts
        QUALIFY row_number() OVER (PARTITION BY session_id ORDER BY searched_at DESC, search_key) = 1
    ) d
    JOIN wanted_days c ON c.day = CAST(d.searched_at AS DATE)
    WHERE coalesce(unix_seconds(to_timestamp_ltz(d.searched_at)) < c.pending_from, true)
),
offices AS (
    SELECT day, office, count(*) AS bookings, count(session_id) AS matched
    FROM (
        SELECT day, office, session_id FROM booked UNION ALL SELECT day, office, CAST(NULL AS STRING) FROM lost
    ) every_booking
    GROUP BY day, office
),
-- The bookings of an office without any match that day are spread over the other offices.
sales AS (
    SELECT
        day, CAST(sum(bookings) AS DOUBLE) AS bookings, CAST(sum(bookings - matched) AS DOUBLE) AS unmatched,
        CAST(sum(CASE WHEN matched > 0 THEN bookings END) AS DOUBLE) AS represented
    FROM offices GROUP BY day
),
days AS (
    SELECT
        day, count(CASE WHEN fate = 'walked_away' THEN 1 END) AS walked,
        count(CASE WHEN fate = 'in_doubt' THEN 1 END) AS in_doubt
    FROM fates GROUP BY day
),
quotas AS (
    SELECT
        d.day, greatest(floor(d.walked * {share} + 5e-1), 1) AS quota,
        d.walked + greatest(d.in_doubt - coalesce(s.unmatched, 0e0), 0e0) AS walk_aways
    FROM days d LEFT JOIN sales s ON s.day = d.day
),
-- A search's key is a digest, so the order of the keys is as good as random, and the same in every run.
drawn AS (
    SELECT f.*, q.walk_aways / CAST(q.quota AS DOUBLE) AS trip_weight
    FROM fates f JOIN quotas q ON q.day = f.day
    WHERE f.fate = 'walked_away'
    QUALIFY row_number() OVER (PARTITION BY f.day ORDER BY f.search_key) <= q.quota
),
sessions AS (
    SELECT
        b.*, true AS booked,
        CAST(o.bookings AS DOUBLE) / CAST(o.matched AS DOUBLE) * (s.bookings / s.represented) AS trip_weight
    FROM booked b
    JOIN offices o ON o.day = b.day AND o.office IS NOT DISTINCT FROM b.office
    JOIN sales s ON s.day = b.day
    UNION ALL
    -- No booking's session ends in ~0.
    SELECT
        concat(search_id, '~', substr(search_key, 1, 12), '~0') AS session_id, search_id, office, origin_city,
        destination_city, searched_at, ended_at, one_way, day, false AS booked, trip_weight
    FROM drawn
)
-- Nothing comes from the booking that a walk-away would lack, or a model could tell the two apart by it.
SELECT
    *, office AS search_office, CAST(NULL AS INTEGER) AS search_file, searched_at AS booked_at,
    CAST(NULL AS STRING) AS reason
FROM sessions
