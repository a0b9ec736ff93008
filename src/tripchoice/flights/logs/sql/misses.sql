-- For each booking without a candidate, the first step at which its trail is lost.
WITH lost AS (
    SELECT t.* FROM trips t LEFT JOIN (SELECT DISTINCT session_id FROM candidates) c ON c.session_id = t.session_id
    WHERE c.session_id IS NULL
),
-- Within a period no longer than the window, the first and last search tell whether any falls inside it.
periods AS (
    SELECT
        office, origin_city, destination_city, min(searched_at) AS first_at, max(searched_at) AS last_at
    FROM requests
    GROUP BY office, origin_city, destination_city, floor(unix_seconds(to_timestamp_ltz(searched_at)) / {period})
),
routes AS (
    SELECT DISTINCT t.session_id FROM lost t JOIN periods o
        ON {same_office} AND o.origin_city = t.origin_city AND o.destination_city = t.destination_city
    WHERE coalesce(o.first_at <= t.latest AND o.last_at >= t.earliest, true)
),
dates AS (
    SELECT DISTINCT t.session_id FROM lost t JOIN requests o
        ON {same_office} AND o.origin_city = t.origin_city AND o.destination_city = t.destination_city
        AND o.outbound_date = CAST(t.outbound_departure AS DATE)
        AND o.inbound_date IS NOT DISTINCT FROM CAST(t.inbound_departure AS DATE)
    WHERE coalesce(o.searched_at BETWEEN t.earliest AND t.latest, true)
)
SELECT
    t.session_id, t.day,
    CASE
        WHEN d.session_id IS NOT NULL THEN 'not_offered'
        WHEN r.session_id IS NOT NULL THEN 'other_dates'
        ELSE 'no_search'
    END AS reason
FROM lost t
LEFT JOIN routes r ON r.session_id = t.session_id
LEFT JOIN dates d ON d.session_id = t.session_id
