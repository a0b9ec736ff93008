-- How well one direction agrees: by its flights, by the stops of its route, and by its arrival.
CASE
    WHEN {booked} = {offered} THEN 1e0
    WHEN {booked} IS NULL OR {offered} IS NULL THEN 1e0
    WHEN length({booked}) <= 2 THEN CASE
        WHEN substr({offered}, 1, 2) = {booked} THEN 1e0
        WHEN instr({offered}, concat('/', {booked})) > 0 THEN {carrier_of_later_leg}
        WHEN timed_flights THEN {codeshare}
        ELSE {other_carrier_by_date}
    END
    -- Other numbers on as many legs at the same minute are codeshares.
    WHEN {direction}_legs <> offer_{direction}_legs THEN 0e0
    -- One of the two names only the carrier of each leg.
    WHEN {booked} = regexp_replace({offered}, '([A-Z0-9][A-Z0-9][A-Z]?)[0-9]+', '$1')
        OR {offered} = regexp_replace({booked}, '([A-Z0-9][A-Z0-9][A-Z]?)[0-9]+', '$1') THEN 1e0
    WHEN split_part({booked}, '/', 1) = split_part({offered}, '/', 1)
        OR split_part({booked}, '/', -1) = split_part({offered}, '/', -1) THEN {partial_codeshare}
    WHEN timed_flights THEN {codeshare}
    ELSE {codeshare_by_date}
END * CASE
    WHEN coalesce({direction}_legs = offer_{direction}_legs, true) THEN 1e0
    WHEN {direction}_legs BETWEEN 2 AND offer_{direction}_legs THEN {route_omits_a_stop}
    ELSE {other_legs_by_route}
END * CASE
    WHEN {direction}_arrival = date_trunc('day', {direction}_arrival) AND NOT timed_flights THEN CASE
        WHEN {direction}_arrival = date_trunc('day', offer_{direction}_arrival) THEN 1e0
        ELSE {other_arrival_date}
    END
    WHEN {direction}_arrival = offer_{direction}_arrival THEN {same_arrival}
    ELSE 1e0
END
