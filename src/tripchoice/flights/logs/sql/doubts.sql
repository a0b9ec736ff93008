-- The searches that each standing booking without a match may have come from.
WITH possible AS (
    SELECT c.session_id, c.search_id, c.search_office, c.origin_city, c.destination_city, c.searched_at
    FROM candidates c JOIN outcomes m ON m.session_id = c.session_id
    WHERE m.reason IN ('ambiguous', 'multi_city')
    UNION
    SELECT t.session_id, o.search_id, o.office, o.origin_city, o.destination_city, o.searched_at
    FROM trips t
    JOIN outcomes m ON m.session_id = t.session_id
    JOIN (SELECT *, search_office AS office FROM asked) o
        ON {same_office} AND o.origin_city = t.origin_city AND o.destination_city = t.destination_city
        AND o.outbound_date = CAST(t.outbound_departure AS DATE)
        AND o.inbound_date IS NOT DISTINCT FROM CAST(t.inbound_departure AS DATE)
    WHERE m.reason = 'not_offered' AND o.searched_at <= t.latest AND o.ended_at >= t.earliest
)
SELECT session_id, {search_key} AS search_key, search_office, searched_at FROM possible
