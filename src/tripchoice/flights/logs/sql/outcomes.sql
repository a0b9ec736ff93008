-- A row per booking: its search and the chance that this is right, or the reason why it has none.
-- A search seldom leads to two bookings, so each candidate is weakened by the claims of other bookings on its
-- search: one round of belief propagation for a one-to-one matching. Odds and claims are in millionths.
WITH claims AS (
    SELECT
        *, CAST(floor(least(
            odds / (1e6 + CAST(sum(odds) OVER (PARTITION BY session_id) - odds AS DOUBLE)), 1e6
        ) * 1e6) AS BIGINT) AS claim
    FROM candidates
),
contested AS (
    SELECT
        *, CAST(floor(odds * ({claimed_search} + (1e0 - {claimed_search}) / (
            1e0 + CAST(sum(claim) OVER (PARTITION BY {search}, origin_city, destination_city) - claim AS DOUBLE) / 1e6
        ))) AS BIGINT) AS final_odds
    FROM claims
),
winners AS (
    SELECT *, final_odds / (1e6 + CAST(sum(final_odds) OVER (PARTITION BY session_id) AS DOUBLE)) AS chance
    FROM contested
    QUALIFY row_number() OVER (PARTITION BY session_id ORDER BY final_odds DESC, searched_at DESC, {search}) = 1
)
SELECT
    t.session_id, t.booking_id, t.day, t.office, t.booked_at, t.origin_city, t.destination_city,
    t.inbound_departure IS NULL AS one_way,
    w.search_id, w.search_office, w.search_file, w.searched_at, w.ended_at,
    CASE WHEN w.chance * w.offer_share >= {min_confidence} THEN w.offer_id END AS offer_id,
    floor(w.chance * w.offer_share * 1e6) / 1e6 AS confidence,
    floor(w.chance * 1e6) / 1e6 AS search_confidence,
    coalesce(t.status, m.reason, CASE WHEN w.chance < {min_confidence} THEN 'ambiguous' END) AS reason
FROM trips t
LEFT JOIN winners w ON w.session_id = t.session_id
LEFT JOIN misses m ON m.session_id = t.session_id
