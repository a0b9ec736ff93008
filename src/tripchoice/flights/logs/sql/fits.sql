-- How well each offer fits its booking, in billionths, and how usual the delay is. docs/matching.md lists the factors.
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
        *, ({outbound_evidence}) * ({inbound_evidence}) AS agreement,
        -- The booking's price may be for one passenger or for the party.
        CASE WHEN paid > 0 AND offer_price > 0 THEN least(
            abs(paid - offer_price) / (paid + offer_price),
            abs(paid - offer_price * passengers) / (paid + offer_price * passengers)
        ) * 2e0 END AS gap
    FROM compared
)
SELECT
    booking_id, day, office, origin_city, destination_city, search_id, offer_id, searched_at, offer_price,
    timed_flights, inbound_departure IS NULL AS one_way, agreement,
    CAST(floor(least(1e15, 1e9 * agreement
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
    )) AS BIGINT) AS fit,
    -- The density of the delay, per hour: most bookings follow within minutes, and a few the next day.
    CASE
        WHEN delay IS NULL THEN 4e-2
        WHEN NOT timed_booking THEN CASE
            WHEN delay > 0 THEN 4e-2 / (1e0 + delay / 2e1) WHEN delay > -144e1 THEN 4e-2 ELSE 2e-4
        END
        WHEN delay < 0 THEN 2e-3
        ELSE 2e0 / ((1e0 + delay / 3e1) * (1e0 + delay / 3e1)) + 3e-3
    END AS timing
FROM gaps
