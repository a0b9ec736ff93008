-- A row per booking: the trip that stands after exchanges and cancellations, or else the one first booked.
WITH sales AS (
    SELECT {columns}, passengers, 1 AS number, net > 0 AS live FROM histories WHERE plain AND passengers > 0
    UNION ALL
    SELECT {columns}, passengers, number, live FROM settled
),
judged AS (
    SELECT
        *,
        -- An id that itself ends like a numbered one is always numbered, so that no two sessions share a name.
        CASE
            WHEN number = 1 AND NOT regexp_like(booking_id, '~[0-9]+$') THEN booking_id
            ELSE concat(booking_id, '~', CAST(number AS STRING))
        END AS session_id,
        CASE
            WHEN length(outbound_flights) > 2
                THEN length(outbound_flights) - length(replace(outbound_flights, '/', '')) + 1
            ELSE CAST(floor(length(regexp_replace(route, '[^A-Z]', '')) / 3e0) AS INTEGER) - 1
        END AS legs
    FROM sales
),
firsts AS (
    SELECT * FROM judged j
    QUALIFY row_number() OVER (
        PARTITION BY session_id
        ORDER BY live DESC, passengers > 0 DESC, CASE WHEN one_direction THEN outbound_departure END,
            coalesce(origin = trip_origin, false) DESC, booked_at, {j_ties}
    ) = 1
),
-- With a row per direction, the way back is a row of its own. It counts even if it alone was cancelled later.
backs AS (
    SELECT r.* FROM judged r JOIN firsts f
        ON r.session_id = f.session_id AND r.origin_city = f.destination_city AND r.destination_city = f.origin_city
    WHERE f.one_direction AND r.passengers > 0 AND r.outbound_departure >= f.outbound_departure
        AND (r.live OR r.booked_at = f.booked_at)
    QUALIFY row_number() OVER (
        PARTITION BY r.session_id ORDER BY r.live DESC, r.booked_at, {r_ties}
    ) = 1
),
directions AS (
    SELECT session_id, count(*) AS live_count
    FROM (SELECT DISTINCT session_id, origin_city, outbound_departure FROM judged WHERE live AND one_direction) each_one
    GROUP BY session_id
),
joined AS (
    SELECT
        f.session_id, f.booking_id, greatest(f.booked_at, coalesce(r.booked_at, f.booked_at)) AS booked_at,
        f.office, f.origin, f.destination, f.origin_city, f.destination_city,
        f.outbound_departure, f.outbound_arrival, f.legs AS outbound_legs,
        coalesce(f.outbound_flights, f.carrier) AS outbound_flights,
        coalesce(f.inbound_departure, r.outbound_departure) AS inbound_departure,
        coalesce(f.inbound_arrival, r.outbound_arrival) AS inbound_arrival,
        CASE
            WHEN length(f.inbound_flights) > 2
                THEN length(f.inbound_flights) - length(replace(f.inbound_flights, '/', '')) + 1
            ELSE r.legs
        END AS inbound_legs,
        coalesce(f.inbound_flights, r.outbound_flights, r.carrier) AS inbound_flights,
        f.price, f.currency, f.passengers,
        CASE
            WHEN NOT f.live THEN 'cancelled'
            WHEN n.live_count > CASE WHEN r.live THEN 2 ELSE 1 END THEN 'multi_city'
        END AS status
    FROM firsts f
    LEFT JOIN backs r ON r.session_id = f.session_id
    LEFT JOIN directions n ON n.session_id = f.session_id
)
SELECT
    *, CAST(booked_at AS DATE) AS day,
    -- Midnight stands for an unknown time of day.
    booked_at <> date_trunc('day', booked_at) AS timed_booking,
    outbound_departure <> date_trunc('day', outbound_departure)
        OR coalesce(inbound_departure <> date_trunc('day', inbound_departure), false) AS timed_flights,
    booked_at - INTERVAL '{window}' SECOND AS earliest,
    CASE
        WHEN booked_at <> date_trunc('day', booked_at) THEN booked_at + INTERVAL '{clock_skew}' SECOND
        ELSE booked_at + INTERVAL '{day_length}' SECOND
    END AS latest
FROM joined
