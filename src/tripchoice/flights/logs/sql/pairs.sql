-- Offers that a booking could have come from: the same office, cities and departures, near it in time.
-- Those outside the window show only whether the two logs are on one clock.
SELECT
    t.*, o.search_id, o.office AS search_office, o.file AS search_file, o.searched_at AS shown_at, {offer},
    coalesce(o.searched_at BETWEEN t.earliest AND t.latest, true) AS in_window
FROM searches o
{joins}
WHERE coalesce(f.city, o.origin) = t.origin_city AND coalesce(d.city, o.destination) = t.destination_city
    AND {which_trips} AND t.passengers > 0 AND coalesce(
    o.searched_at BETWEEN least(t.earliest, t.booked_at - INTERVAL '{widest_offset}' SECOND)
        AND greatest(t.latest, t.booked_at + INTERVAL '{widest_offset}' SECOND),
    true
)
