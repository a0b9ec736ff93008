-- A row per booking: the trip that stands after duplicates, exchanges and cancellations, or else the one first booked.
WITH acts AS (
    SELECT DISTINCT
        booking_id, booked_at, office, origin, destination, price, currency, passengers,
        {outbound_flights} AS outbound_flights, outbound_departure, outbound_arrival,
        {inbound_flights} AS inbound_flights, inbound_departure, inbound_arrival,
        carrier, route, booking_class, trip_origin, one_direction,
        coalesce(o.city, b.origin) AS origin_city, coalesce(d.city, b.destination) AS destination_city
    FROM bookings b
    LEFT JOIN cities o ON o.code = b.origin
    LEFT JOIN cities d ON d.code = b.destination
),
netted AS (
    SELECT *, sum(passengers) OVER itinerary AS net, max(passengers) OVER itinerary > 0 AS sold
    FROM acts
    WINDOW itinerary AS (PARTITION BY booking_id, origin_city, outbound_departure, inbound_departure)
),
-- A cancellation that names no booked itinerary counts against all that was booked before it.
strays AS (
    SELECT booking_id, sum(passengers) AS passengers, max(booked_at) AS last_at, max(outbound_departure) AS departure
    FROM netted WHERE NOT sold GROUP BY booking_id
),
judged AS (
    SELECT
        n.*,
        n.passengers > 0 AND n.net + CASE
            WHEN s.last_at > n.booked_at OR (s.last_at = n.booked_at AND s.departure IS NULL) THEN s.passengers ELSE 0
        END > 0 AS live,
        CASE
            WHEN length(n.outbound_flights) > 2
                THEN length(n.outbound_flights) - length(replace(n.outbound_flights, '/', '')) + 1
            ELSE CAST(floor(length(regexp_replace(n.route, '[^A-Z]', '')) / 3e0) AS INTEGER) - 1
        END AS legs
    FROM netted n LEFT JOIN strays s ON s.booking_id = n.booking_id
),
firsts AS (
    SELECT * FROM judged j
    QUALIFY row_number() OVER (
        PARTITION BY booking_id
        ORDER BY live DESC, passengers > 0 DESC, CASE WHEN one_direction THEN outbound_departure END,
            coalesce(origin = trip_origin, false) DESC, booked_at, {j_ties}
    ) = 1
),
-- With a row per direction, the way back is a row of its own. It counts even if it alone was cancelled later.
backs AS (
    SELECT r.* FROM judged r JOIN firsts f
        ON r.booking_id = f.booking_id AND r.origin_city = f.destination_city AND r.destination_city = f.origin_city
    WHERE f.one_direction AND r.passengers > 0 AND r.outbound_departure >= f.outbound_departure
        AND (r.live OR r.booked_at = f.booked_at)
    QUALIFY row_number() OVER (
        PARTITION BY r.booking_id ORDER BY r.live DESC, r.booked_at, {r_ties}
    ) = 1
),
directions AS (
    SELECT booking_id, count(*) AS live_count
    FROM (SELECT DISTINCT booking_id, origin_city, outbound_departure FROM judged WHERE live AND one_direction) each_one
    GROUP BY booking_id
),
joined AS (
    SELECT
        f.booking_id, greatest(f.booked_at, coalesce(r.booked_at, f.booked_at)) AS booked_at,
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
    LEFT JOIN backs r ON r.booking_id = f.booking_id
    LEFT JOIN directions n ON n.booking_id = f.booking_id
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
