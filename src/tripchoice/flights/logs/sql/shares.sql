-- For each booking and each search that could have led to it, the offers that it could be, and the share of each.
-- Shares follow the evidence alone: neither price nor position makes an offer likelier.
WITH as_booked AS (
    -- Where the very flights of a booking were on offer, it is no codeshare of others.
    SELECT * FROM fits f WHERE fit > 0 AND in_window
    QUALIFY directions_as_booked = max(directions_as_booked) OVER (PARTITION BY session_id)
),
in_searches AS (
    SELECT f.*, coalesce(p.began_at, f.shown_at) AS searched_at, coalesce(p.ended_at, f.shown_at) AS ended_at
    FROM as_booked f
    LEFT JOIN pages p ON p.search_id = f.search_id AND p.office IS NOT DISTINCT FROM f.search_office
        AND p.origin_city = f.origin_city AND p.destination_city = f.destination_city AND p.searched_at = f.shown_at
),
-- An offer that was logged twice counts once.
offers AS (
    SELECT
        session_id, day, office, origin_city, destination_city, {search}, ended_at, {offer}, timed_flights, one_way,
        max(agreement) AS agreement, max(fit) AS fit, max(timing) AS timing
    FROM in_searches
    GROUP BY session_id, day, office, origin_city, destination_city, {search}, ended_at, {offer}, timed_flights, one_way
),
likely AS (
    SELECT * FROM offers o
    QUALIFY fit * {share_fit_ratio} > max(fit) OVER (PARTITION BY session_id, {search})
)
SELECT
    *, CAST(fit AS DOUBLE) / CAST(sum(fit) OVER (PARTITION BY session_id, {search}) AS DOUBLE) AS share
FROM likely
