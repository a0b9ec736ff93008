-- Offers that a booking could have come from: the same office, cities and departures, within the window.
SELECT
    t.*, o.search_id, o.offer_id, o.searched_at, o.origin AS offer_origin, o.destination AS offer_destination,
    o.outbound_flights AS offer_outbound_flights, o.inbound_flights AS offer_inbound_flights,
    o.outbound_departure AS offer_departure, o.outbound_arrival AS offer_outbound_arrival,
    o.inbound_arrival AS offer_inbound_arrival, o.price AS offer_price, o.currency AS offer_currency
FROM searches o
LEFT JOIN cities f ON f.code = o.origin
LEFT JOIN cities d ON d.code = o.destination
JOIN trips t
    ON {same_office} AND {same_departures}
    AND coalesce(f.city, o.origin) = t.origin_city AND coalesce(d.city, o.destination) = t.destination_city
WHERE {which_trips} AND t.passengers > 0 AND coalesce(o.searched_at BETWEEN t.earliest AND t.latest, true)
