-- The offers of each matched search, with their shares of the booking. An offer may come more than once.
WITH matched AS (
    SELECT * FROM {matches} m WHERE reason IS NULL
),
-- Joining on the day as well keeps the work small when a log uses its ids again every day. Pages may pass midnight.
days AS (
    SELECT *, CAST(searched_at AS DATE) AS shown_on FROM matched
    UNION ALL
    SELECT *, CAST(ended_at AS DATE) AS shown_on FROM matched WHERE CAST(ended_at AS DATE) > CAST(searched_at AS DATE)
),
labels AS (
    SELECT s.* FROM shares s JOIN matched m
        ON s.session_id = m.session_id AND s.search_id = m.search_id
        AND s.search_office IS NOT DISTINCT FROM m.search_office AND s.search_file IS NOT DISTINCT FROM m.search_file
        AND s.searched_at IS NOT DISTINCT FROM m.searched_at
)
SELECT
    m.session_id, o.search_id, o.offer_id,
    CASE WHEN s.share IS NULL THEN 0e0 WHEN {same_offer} THEN s.share ELSE 0e0 END AS chosen,
    coalesce(m.searched_at, m.booked_at) AS searched_at, coalesce(m.office, o.office) AS office, {columns}
FROM searches o
JOIN days m ON m.search_id = o.search_id AND m.shown_on IS NOT DISTINCT FROM CAST(o.searched_at AS DATE)
    AND m.search_office IS NOT DISTINCT FROM o.office
LEFT JOIN cities f ON f.code = o.origin
LEFT JOIN cities d ON d.code = o.destination
LEFT JOIN labels s ON s.session_id = m.session_id AND s.offer_id = o.offer_id
WHERE coalesce(o.searched_at BETWEEN m.searched_at AND m.ended_at, o.file = m.search_file, true)
    AND coalesce(f.city, o.origin) = m.origin_city AND coalesce(d.city, o.destination) = m.destination_city
    -- Half a trip is no rival to a whole one.
    AND (o.inbound_departure IS NULL) = m.one_way
