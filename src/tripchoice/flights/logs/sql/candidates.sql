-- For each booking, its likeliest offer in each search that could have led to it, with the odds of that offer
-- against "no logged search led to this booking", in millionths. docs/matching.md explains the factors.
WITH compared AS (
    SELECT
        p.*, {offer_outbound} AS plain_outbound, {offer_inbound} AS plain_inbound,
        (unix_seconds(to_timestamp_ltz(p.booked_at)) - unix_seconds(to_timestamp_ltz(p.searched_at))) / 6e1 AS delay,
        coalesce(p.currency <> p.offer_currency, false) AS converted,
        CASE WHEN p.currency <> p.offer_currency THEN p.price * paid.rate / shown.rate ELSE p.price END AS paid
    FROM ({pairs}) p
    LEFT JOIN rates paid ON paid.currency = p.currency
    LEFT JOIN rates shown ON shown.currency = p.offer_currency
),
gaps AS (
    SELECT
        *,
        -- The booking's price may be for one passenger or for the party.
        CASE WHEN paid > 0 AND offer_price > 0 THEN least(
            abs(paid - offer_price) / (paid + offer_price),
            abs(paid - offer_price * passengers) / (paid + offer_price * passengers)
        ) * 2e0 END AS gap
    FROM compared
),
weighed AS (
    SELECT
        booking_id, day, office, origin_city, destination_city, search_id, offer_id, searched_at, offer_price,
        timed_booking,
        CAST(floor(1e9 * ({outbound_evidence}) * ({inbound_evidence})
        * CASE
            WHEN gap IS NULL THEN 1e0
            WHEN NOT converted AND gap * offer_price < 6e-3 THEN 1e2
            WHEN converted THEN 3e1 / (1e0 + gap * gap / 1e-6) + 1e0 / (1e0 + gap * gap / 36e-4)
            ELSE 4e-1 / (1e0 + gap * gap / 36e-4)
        END
        * CASE WHEN origin IN (offer_origin, origin_city) OR offer_origin = origin_city THEN 1e0 ELSE 2e-2 END
        * CASE
            WHEN destination IN (offer_destination, destination_city) OR offer_destination = destination_city THEN 1e0
            ELSE 2e-2
        END
        * CASE WHEN NOT timed_flights AND offer_departure = outbound_departure THEN 1e3 ELSE 1e0 END
        ) AS BIGINT) AS fit,
        -- The density of the delay, per hour: most bookings follow within minutes, and a few the next day.
        CASE
            WHEN delay IS NULL THEN 4e-2
            WHEN NOT timed_booking THEN CASE
                WHEN delay > 0 THEN 4e-2 / (1e0 + delay / 2e1) WHEN delay > -144e1 THEN 4e-2 ELSE 2e-4
            END
            WHEN delay < 0 THEN 2e-3
            ELSE 2e0 / ((1e0 + delay / 3e1) * (1e0 + delay / 3e1)) + 1e-3
        END AS timing
    FROM gaps
),
-- An offer that was logged twice counts once.
offers AS (
    SELECT * FROM weighed WHERE fit > 0
    QUALIFY row_number() OVER (
        PARTITION BY booking_id, search_id, offer_id ORDER BY fit DESC, searched_at DESC, offer_price
    ) = 1
),
-- Among offers that fit alike, the cheaper ones are booked more often.
favoured AS (
    SELECT *, CAST(floor(fit * CASE WHEN offer_price > 0 THEN saving * saving * saving * saving ELSE 1e0 END) AS BIGINT) AS favour
    FROM (
        SELECT *, ratio * ratio AS saving FROM (
            SELECT *, min(nullif(offer_price, 0e0)) OVER (PARTITION BY booking_id, search_id) / nullif(offer_price, 0e0) AS ratio
            FROM offers
        ) with_ratio
    ) with_saving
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
-- The busier the office is on this route, the likelier it is that a fitting search is a coincidence.
traffic AS (
    SELECT office, origin_city, destination_city, CAST(searched_at AS DATE) AS day, count(*) AS searches
    FROM requests GROUP BY office, origin_city, destination_city, CAST(searched_at AS DATE)
),
ordered AS (
    SELECT
        b.*, max(coalesce(t.searches, 0)) OVER (PARTITION BY b.booking_id) AS searches,
        -- A traveller who searched again mostly books from the later search.
        max(b.best_fit) OVER (
            PARTITION BY b.booking_id ORDER BY b.timing DESC, b.searched_at DESC, b.search_id DESC
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS later_fit
    FROM best b
    LEFT JOIN traffic t ON t.office = b.office AND t.origin_city = b.origin_city
        AND t.destination_city = b.destination_city AND t.day = CAST(b.searched_at AS DATE)
)
SELECT
    booking_id, day, search_id, offer_id, searched_at, offer_share,
    CAST(floor(least(
        best_fit / 1e9 * timing * CASE WHEN later_fit * 1e3 > best_fit THEN {superseded} ELSE 1e0 END
        / ({coincidence} * (searches + 2e1)), 1e9
    ) * 1e6) AS BIGINT) + 1 AS odds
FROM ordered
QUALIFY row_number() OVER (PARTITION BY booking_id ORDER BY odds DESC, searched_at DESC, search_id) <= 20
