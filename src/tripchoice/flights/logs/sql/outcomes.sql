-- A row per booking: its offer and the chance that this is right, or the reason why it has none.
-- A search seldom leads to two bookings, so each candidate is weakened by the claims of other bookings on its
-- search: one round of belief propagation for a one-to-one matching.
WITH claims AS (
    SELECT
        *, CAST(floor(least(
            odds / (1e6 + CAST(sum(odds) OVER (PARTITION BY booking_id) - odds AS DOUBLE)), 1e6
        ) * 1e6) AS BIGINT) AS claim
    FROM candidates
),
contested AS (
    SELECT
        *, CAST(floor(odds * (2e-2 + 98e-2 / (
            1e0 + CAST(sum(claim) OVER (PARTITION BY search_id, searched_at) - claim AS DOUBLE) / 1e6
        ))) AS BIGINT) AS final_odds
    FROM claims
),
scored AS (
    SELECT
        booking_id, search_id, offer_id, searched_at,
        floor(final_odds * offer_share / (1e6 + CAST(sum(final_odds) OVER (PARTITION BY booking_id) AS DOUBLE)) * 1e6)
            / 1e6 AS confidence
    FROM contested
),
winners AS (
    SELECT * FROM scored
    QUALIFY row_number() OVER (PARTITION BY booking_id ORDER BY confidence DESC, searched_at DESC, search_id) = 1
)
SELECT
    t.booking_id, t.day, t.office, t.booked_at, w.search_id, w.offer_id, w.searched_at, w.confidence,
    coalesce(t.status, m.reason, CASE WHEN w.confidence < {min_confidence} THEN 'ambiguous' END) AS reason
FROM trips t
LEFT JOIN winners w ON w.booking_id = t.booking_id
LEFT JOIN misses m ON m.booking_id = t.booking_id
