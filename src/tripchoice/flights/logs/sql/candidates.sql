-- For each booking, the searches that could have led to it, with the odds of each against "no logged search led to
-- this booking", in millionths, and with its likeliest offer if no other ties with it.
WITH fitted AS (
    SELECT *, max(fit) OVER (PARTITION BY session_id, {search}) AS best_fit FROM shares
),
best AS (
    SELECT
        session_id, day, office, origin_city, destination_city, {search}, ended_at, timed_flights, one_way,
        CASE WHEN count(CASE WHEN fit = best_fit THEN 1 END) = 1
            THEN max(CASE WHEN fit = best_fit THEN offer_id END) END AS offer_id,
        max(share) AS offer_share, max(fit) AS best_fit, max(agreement) AS agreement, max(timing) AS timing
    FROM fitted
    GROUP BY session_id, day, office, origin_city, destination_city, {search}, ended_at, timed_flights, one_way
),
-- The busier the office is on this route, the likelier it is that a fitting search is a coincidence.
traffic AS (
    SELECT office, origin_city, destination_city, CAST(searched_at AS DATE) AS day, count(*) AS searches
    FROM requests GROUP BY office, origin_city, destination_city, CAST(searched_at AS DATE)
),
ordered AS (
    SELECT
        b.*, max(coalesce(t.searches, 0)) OVER (PARTITION BY b.session_id) AS searches,
        max(b.agreement) OVER (PARTITION BY b.session_id) AS best_agreement,
        lag(b.best_fit) OVER latest_first AS later_fit, lag(b.searched_at) OVER latest_first AS later_at
    FROM best b
    LEFT JOIN traffic t ON t.office = b.office AND t.origin_city = b.origin_city
        AND t.destination_city = b.destination_city AND t.day = CAST(b.searched_at AS DATE)
    WINDOW latest_first AS (
        PARTITION BY b.session_id
        ORDER BY b.timing DESC, b.searched_at DESC, b.search_id DESC, b.search_office, b.search_file
    )
),
weighed AS (
    SELECT
        *,
        CASE
            WHEN later_fit IS NULL OR later_fit * {repeat_fit_ratio} < best_fit THEN 1e0
            WHEN unix_seconds(to_timestamp_ltz(later_at)) - unix_seconds(to_timestamp_ltz(searched_at))
                < {searched_again_seconds} THEN {searched_again}
            ELSE {searched_again_later}
        END AS recency,
        {coincidence} * (searches * CASE WHEN one_way THEN {one_way_coincidence} ELSE 1e0 END + {least_traffic})
            * CASE
                WHEN timed_flights
                    THEN least(greatest(best_agreement, {least_agreement}) * {coincidence_per_agreement}, 1e0)
                ELSE 1e0
            END AS chance
    FROM ordered
)
SELECT
    session_id, day, origin_city, destination_city, {search}, ended_at, offer_id, offer_share,
    CAST(floor(least(best_fit / 1e9 * timing * recency / chance, 1e9) * 1e6) AS BIGINT) + 1 AS odds
FROM weighed
QUALIFY row_number() OVER (PARTITION BY session_id ORDER BY odds DESC, searched_at DESC, {search}) <= {most_candidates}
