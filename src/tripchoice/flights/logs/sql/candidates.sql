-- For each booking, its likeliest offer in each search that could have led to it, with the odds of that offer
-- against "no logged search led to this booking", in millionths.
-- An offer that was logged twice counts once.
WITH offers AS (
    SELECT * FROM fits WHERE fit > 0
    QUALIFY row_number() OVER (
        PARTITION BY booking_id, search_id, offer_id ORDER BY fit DESC, searched_at DESC, offer_price
    ) = 1
),
ratios AS (
    SELECT *, min(nullif(offer_price, 0e0)) OVER (PARTITION BY booking_id, search_id) / nullif(offer_price, 0e0) AS ratio
    FROM offers
),
-- Among offers that fit alike, the cheaper ones are booked more often: by the eighth power of the price ratio.
favoured AS (
    SELECT *, CAST(floor(fit * coalesce(square * square * square * square, 1e0)) AS BIGINT) AS favour
    FROM (SELECT *, ratio * ratio AS square FROM ratios) squares
),
best AS (
    SELECT
        *, max(fit) OVER one_search AS best_fit,
        CAST(favour AS DOUBLE) / greatest(CAST(sum(favour) OVER one_search AS DOUBLE), 1e0) AS offer_share
    FROM favoured
    WINDOW one_search AS (PARTITION BY booking_id, search_id)
    QUALIFY row_number() OVER (
        PARTITION BY booking_id, search_id ORDER BY favour DESC, length(offer_id), offer_id
    ) = 1
),
-- The busier the office is on this route, the likelier it is that a fitting search is a coincidence,
-- and more so for a one-way trip, which has only one date to fit.
traffic AS (
    SELECT office, origin_city, destination_city, CAST(searched_at AS DATE) AS day, count(*) AS searches
    FROM requests GROUP BY office, origin_city, destination_city, CAST(searched_at AS DATE)
),
ordered AS (
    SELECT
        b.*, max(coalesce(t.searches, 0)) OVER (PARTITION BY b.booking_id) AS searches,
        max(b.agreement) OVER (PARTITION BY b.booking_id) AS best_agreement,
        lag(b.best_fit) OVER latest_first AS later_fit, lag(b.searched_at) OVER latest_first AS later_at
    FROM best b
    LEFT JOIN traffic t ON t.office = b.office AND t.origin_city = b.origin_city
        AND t.destination_city = b.destination_city AND t.day = CAST(b.searched_at AS DATE)
    WINDOW latest_first AS (PARTITION BY b.booking_id ORDER BY b.timing DESC, b.searched_at DESC, b.search_id DESC)
),
weighed AS (
    SELECT
        *,
        -- A traveller who searched again books from the later search. Hours later, it may be someone else's.
        CASE
            WHEN later_fit IS NULL OR later_fit * 1e3 < best_fit THEN 1e0
            WHEN later_at - INTERVAL '3600' SECOND < searched_at THEN 6e-2
            ELSE 4e-1
        END AS recency,
        -- An unlogged booking seldom leaves at an offer's minute on other flights, so codeshares lose little to it.
        {coincidence} * (searches * CASE WHEN one_way THEN 12e0 ELSE 1e0 END + 2e1)
            * CASE WHEN timed_flights THEN least(greatest(best_agreement, 25e-4) * 3e0, 1e0) ELSE 1e0 END AS chance
    FROM ordered
)
SELECT
    booking_id, day, search_id, offer_id, searched_at, offer_share,
    CAST(floor(least(best_fit / 1e9 * timing * recency / chance, 1e9) * 1e6) AS BIGINT) + 1 AS odds
FROM weighed
QUALIFY row_number() OVER (PARTITION BY booking_id ORDER BY odds DESC, searched_at DESC, search_id) <= 20
