-- The offers of each matched search, a booking after another. Logs may use a search's id again on another day.
SELECT
    m.booking_id AS session_id, o.search_id, o.offer_id, o.offer_id = m.offer_id AS chosen,
    coalesce(m.searched_at, m.booked_at) AS searched_at, coalesce(m.office, o.office) AS office,
    o.origin, o.destination, o.outbound_flights, o.outbound_departure, o.outbound_arrival,
    o.inbound_flights, o.inbound_departure, o.inbound_arrival, o.price, o.currency, o.position{kept}
FROM searches o JOIN {matches} m ON m.search_id = o.search_id
WHERE m.reason IS NULL AND coalesce(o.office = m.office, true)
    AND coalesce(o.searched_at - INTERVAL '{span}' SECOND <= m.searched_at, true)
    AND coalesce(o.searched_at + INTERVAL '{span}' SECOND >= m.searched_at, true)
