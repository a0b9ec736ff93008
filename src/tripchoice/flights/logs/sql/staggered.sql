-- The ids of searches that were logged at several times close together: one search's pages, or two searches.
SELECT DISTINCT search_id
FROM (
    SELECT
        search_id, searched_at,
        lag(searched_at) OVER (
            PARTITION BY search_id, office, origin_city, destination_city ORDER BY searched_at
        ) AS before_at
    FROM {requests} r
    WHERE {which}
) timed
WHERE before_at < searched_at AND before_at + INTERVAL '{search_gap}' SECOND >= searched_at
