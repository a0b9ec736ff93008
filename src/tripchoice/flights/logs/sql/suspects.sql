-- The delays at the offices where many bookings have no search just before them.
WITH totals AS (
    SELECT
        office, count(DISTINCT session_id) AS fitted, count(DISTINCT CASE WHEN early THEN session_id END) AS early,
        count(DISTINCT CASE WHEN NOT prompt THEN session_id END) AS delayed
    FROM delays GROUP BY office
),
sold AS (
    SELECT office, count(*) AS bookings FROM trips WHERE timed_booking AND passengers > 0 GROUP BY office
    UNION ALL
    SELECT '' AS office, count(*) AS bookings FROM trips WHERE timed_booking AND passengers > 0
)
SELECT
    t.office, s.bookings, t.fitted, t.early, d.slot, count(*) AS delayed,
    avg(unix_seconds(to_timestamp_ltz(d.booked_at))) AS mean_time, min(d.origin_city) AS city
FROM totals t
JOIN sold s ON s.office = t.office
JOIN delays d ON d.office = t.office
WHERE NOT d.prompt AND t.delayed >= {fewest} AND t.delayed >= t.fitted * {least_share}
GROUP BY t.office, s.bookings, t.fitted, t.early, d.slot
