-- The distinct rows of the bookings. Equal rows count once for each passenger that their other columns tell apart.
-- An id is `plain` when it has one sale, and cancellations that repeat it. ledger.py settles the others.
WITH in_cities AS (
    SELECT
        booking_id, booked_at, office, origin, destination, price, currency, passengers, passenger,
        outbound_flights, outbound_departure, outbound_arrival,
        inbound_flights, inbound_departure, inbound_arrival,
        carrier, route, booking_class, trip_origin, one_direction,
        coalesce(o.city, b.origin) AS origin_city, coalesce(d.city, b.destination) AS destination_city
    FROM bookings b
    LEFT JOIN cities o ON o.code = b.origin
    LEFT JOIN cities d ON d.code = b.destination
),
acts AS (
    SELECT {columns}, passengers * greatest(count(DISTINCT passenger), 1) AS passengers
    FROM in_cities GROUP BY {columns}, in_cities.passengers
),
netted AS (
    SELECT
        *, sum(passengers) OVER seats AS net,
        count(CASE WHEN passengers > 0 THEN 1 END) OVER seats = 1
            AND booked_at >= max(CASE WHEN passengers > 0 THEN booked_at END) OVER seats AS one_sale
    FROM acts
    WINDOW seats AS (
        PARTITION BY booking_id, office, origin_city, destination_city, outbound_departure, inbound_departure
    )
)
SELECT
    *,
    bool_and(one_sale) OVER one_id AND (
        count(CASE WHEN passengers > 0 THEN 1 END) OVER one_id = 1
        OR (
            bool_and(one_direction) OVER one_id
            AND min(office) OVER one_id IS NOT DISTINCT FROM max(office) OVER one_id
            AND min(CASE WHEN passengers > 0 THEN booked_at END) OVER one_id
                = max(CASE WHEN passengers > 0 THEN booked_at END) OVER one_id
        )
    ) AS plain
FROM netted
WINDOW one_id AS (PARTITION BY booking_id)
