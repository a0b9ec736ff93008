-- A row for each search and pair of travel dates that it showed, with its pages put together.
WITH whole AS (
    SELECT DISTINCT
        s.search_id, s.office AS search_office, s.origin_city, s.destination_city,
        coalesce(p.began_at, s.searched_at) AS searched_at, coalesce(p.ended_at, s.searched_at) AS ended_at,
        s.outbound_date, s.inbound_date, s.user_mark
    FROM stamps s
    LEFT JOIN every_page p ON p.search_id = s.search_id AND p.office IS NOT DISTINCT FROM s.office
        AND p.origin_city = s.origin_city AND p.destination_city = s.destination_city AND p.searched_at = s.searched_at
)
SELECT {search_key} AS search_key, *, CAST(searched_at AS DATE) AS day FROM whole
