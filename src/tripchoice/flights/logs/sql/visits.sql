-- A row per search, with the strongest claim that a booking has on it. Times and dates are also in seconds.
WITH claims AS (
    SELECT {search_key} AS search_key, reason IS NULL AS booked, reason IS NOT NULL AS cancelled, false AS doubted
    FROM outcomes WHERE search_id IS NOT NULL AND coalesce(reason = 'cancelled', true)
    UNION ALL
    SELECT search_key, false AS booked, false AS cancelled, true AS doubted FROM doubts
),
strongest AS (
    SELECT
        search_key,
        CASE WHEN bool_or(booked) THEN 'booked' WHEN bool_or(doubted) THEN 'doubted' ELSE 'cancelled' END AS claim
    FROM claims GROUP BY search_key
),
searched AS (
    SELECT
        search_key, day, search_id, search_office AS office, origin_city, destination_city, searched_at,
        max(ended_at) AS ended_at, min(user_mark) AS user_mark,
        unix_seconds(to_timestamp_ltz(searched_at)) AS moment,
        unix_seconds(to_timestamp_ltz(CAST(min(outbound_date) AS TIMESTAMP))) AS leaves,
        unix_seconds(to_timestamp_ltz(CAST(min(inbound_date) AS TIMESTAMP))) AS comes_back
    FROM asked WHERE {which_days}
    GROUP BY search_key, day, search_id, search_office, origin_city, destination_city, searched_at
)
SELECT s.*, c.claim FROM searched s LEFT JOIN strongest c ON c.search_key = s.search_key
