-- How well one direction's flights agree. Other numbers on as many legs at the same minute are codeshares.
CASE
    WHEN {booked} = {offered} THEN 1e0
    WHEN {direction}_legs <> length({offered}) - length(replace({offered}, '/', '')) + 1
        THEN CASE WHEN length({booked}) > 2 THEN 0e0 ELSE {other_legs_by_route} END
    WHEN {booked} IS NULL OR {offered} IS NULL THEN 1e0
    WHEN length({booked}) <= 2 THEN CASE
        WHEN substr({offered}, 1, 2) = {booked} THEN 1e0
        WHEN instr({offered}, concat('/', {booked})) > 0 THEN {carrier_of_later_leg}
        WHEN timed_flights THEN {codeshare}
        ELSE {other_carrier_by_date}
    END
    -- One of the two names only the carrier of each leg.
    WHEN {booked} = regexp_replace({offered}, '([A-Z0-9][A-Z0-9][A-Z]?)[0-9]+', '$1')
        OR {offered} = regexp_replace({booked}, '([A-Z0-9][A-Z0-9][A-Z]?)[0-9]+', '$1') THEN 1e0
    WHEN split_part({booked}, '/', 1) = split_part({offered}, '/', 1)
        OR split_part({booked}, '/', -1) = split_part({offered}, '/', -1) THEN {partial_codeshare}
    WHEN timed_flights THEN {codeshare}
    ELSE {codeshare_by_date}
END * CASE WHEN {direction}_arrival = offer_{direction}_arrival THEN {same_arrival} ELSE 1e0 END
