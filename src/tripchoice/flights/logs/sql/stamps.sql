-- What was asked for at each logged moment, and by whom.
SELECT
    r.search_id, r.office, coalesce(f.city, r.origin) AS origin_city,
    coalesce(d.city, r.destination) AS destination_city, r.searched_at, r.outbound_date, r.inbound_date, r.user_mark
FROM (
    SELECT DISTINCT
        search_id, office, origin, destination, searched_at, user_mark,
        CAST(outbound_departure AS DATE) AS outbound_date, CAST(inbound_departure AS DATE) AS inbound_date
    FROM searches
) r
LEFT JOIN cities f ON f.code = r.origin
LEFT JOIN cities d ON d.code = r.destination
