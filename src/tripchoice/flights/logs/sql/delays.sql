-- The half hours by which each booking follows the searches that fit it best: 0 is the first, and -1 the one before.
-- Every booking appears under its office, and again with no office for the logs as a whole.
WITH best AS (
    SELECT
        session_id, office, origin_city, booked_at,
        CAST(floor((delay * 60 + {clock_skew}) / {slot}) AS INTEGER) AS slot
    FROM fits
    WHERE timed_booking AND shown_at <> date_trunc('day', shown_at) AND fit > 0
    QUALIFY fit * {share_fit_ratio} > max(fit) OVER (PARTITION BY session_id)
),
judged AS (
    SELECT DISTINCT *, bool_or(slot = 0) OVER booking AS prompt, max(slot) OVER booking < 0 AS early
    FROM best
    WINDOW booking AS (PARTITION BY session_id)
)
SELECT session_id, office, origin_city, booked_at, slot, prompt, early FROM judged WHERE office IS NOT NULL
UNION ALL
SELECT session_id, '' AS office, origin_city, booked_at, slot, prompt, early FROM judged
