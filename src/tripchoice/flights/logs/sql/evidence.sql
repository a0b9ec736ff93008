-- How well one direction's flights agree. Other numbers on as many legs at the same minute are codeshares.
CASE
    WHEN {direction}_flights = plain_{direction} THEN 1e0
    WHEN {direction}_legs <> length(plain_{direction}) - length(replace(plain_{direction}, '/', '')) + 1
        THEN CASE WHEN length({direction}_flights) > 2 THEN 0e0 ELSE {other_legs_by_route} END
    WHEN {direction}_flights IS NULL OR plain_{direction} IS NULL THEN 1e0
    WHEN length({direction}_flights) <= 2 THEN CASE
        WHEN substr(plain_{direction}, 1, 2) = {direction}_flights THEN 1e0
        WHEN instr(plain_{direction}, concat('/', {direction}_flights)) > 0 THEN {carrier_of_later_leg}
        WHEN timed_flights THEN {codeshare}
        ELSE {other_carrier_by_date}
    END
    WHEN split_part({direction}_flights, '/', 1) = split_part(plain_{direction}, '/', 1)
        OR split_part({direction}_flights, '/', -1) = split_part(plain_{direction}, '/', -1) THEN {partial_codeshare}
    WHEN timed_flights THEN {codeshare}
    ELSE {codeshare_by_date}
END * CASE WHEN {direction}_arrival = offer_{direction}_arrival THEN {same_arrival} ELSE 1e0 END
