-- The ids of fitting searches that were logged at several times close together: one search's pages, or two searches.
SELECT DISTINCT search_id
FROM (
    SELECT
        search_id, searched_at,
        lag(searched_at) OVER (
            PARTITION BY search_id, office, origin_city, destination_city ORDER BY searched_at
        ) AS before_at
    FROM requests r
    WHERE EXISTS (SELECT 1 FROM fits f WHERE f.search_id = r.search_id)
) stamps
WHERE before_at < searched_at AND before_at + INTERVAL '{search_gap}' SECOND >= searched_at
