-- How well each offer fits its booking, in billionths, and how usual the delay is. weights.py explains the factors.
WITH compared AS (
    SELECT
        p.*,
        length(offer_outbound_flights) - length(replace(offer_outbound_flights, '/', '')) + 1 AS offer_outbound_legs,
        length(offer_inbound_flights) - length(replace(offer_inbound_flights, '/', '')) + 1 AS offer_inbound_legs,
        (unix_seconds(to_timestamp_ltz(p.booked_at)) - unix_seconds(to_timestamp_ltz(p.shown_at))) / 6e1 AS delay,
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
),
changes AS (
    SELECT *, 1e0 / (1e0 + gap * gap / ({fare_change} * {fare_change})) AS usual_change FROM gaps
)
SELECT
    session_id, day, office, origin_city, destination_city, search_id, search_office, search_file, shown_at, {offer},
    booked_at, timed_booking, delay, in_window, timed_flights, inbound_departure IS NULL AS one_way, agreement,
    CASE WHEN outbound_flights = offer_outbound_flights THEN 1 ELSE 0 END
        + CASE WHEN inbound_flights = offer_inbound_flights THEN 1 ELSE 0 END AS directions_as_booked,
    CAST(floor(least(1e15, 1e9 * agreement
    * CASE
        WHEN gap IS NULL THEN 1e0
        WHEN NOT converted AND gap * offer_price < {fare_rounding} THEN {same_fare}
        WHEN converted THEN {converted_fare} / (1e0 + gap * gap / ({rate_error} * {rate_error})) + usual_change
        ELSE {changed_fare} * usual_change
    END
    * CASE WHEN origin IN (offer_origin, origin_city) OR offer_origin = origin_city THEN 1e0 ELSE {other_airport} END
    * CASE
        WHEN destination IN (offer_destination, destination_city) OR offer_destination = destination_city THEN 1e0
        ELSE {other_airport}
    END
    -- A row with neither flight numbers nor an arrival time says nothing for a flight at midnight.
    * CASE
        WHEN timed_flights OR offer_outbound_departure <> outbound_departure THEN 1e0
        WHEN length(outbound_flights) > 2 OR outbound_arrival <> date_trunc('day', outbound_arrival)
            THEN {leaves_at_midnight}
        ELSE 1e0
    END
    )) AS BIGINT) AS fit,
    CASE
        WHEN delay IS NULL THEN {day_density}
        WHEN NOT timed_booking THEN CASE
            WHEN delay > 0 THEN {day_density} / (1e0 + delay / {eve_minutes})
            WHEN delay > -24 * 60 THEN {day_density}
            ELSE {morrow_density}
        END
        WHEN delay < 0 THEN {skewed_density}
        ELSE {prompt_density} / ((1e0 + delay / {prompt_minutes}) * (1e0 + delay / {prompt_minutes})) + {late_density}
    END AS timing
FROM changes
