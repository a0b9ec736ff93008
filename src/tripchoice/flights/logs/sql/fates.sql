-- What became of each search. A shopping trip counts once: as its booked search, or else as its last.
WITH in_trips AS (
    SELECT
        *, much_asked AND traveller IS NULL AND NOT robot AS crowded,
        CASE
            WHEN robot THEN search_key
            -- One who tries other dates or another office is still shopping for the same journey.
            WHEN traveller IS NOT NULL THEN concat_ws('|', CAST(traveller AS STRING), origin_city, destination_city)
            -- Too many for one person's repeats, where several people are known to buy.
            WHEN much_asked AND route_bookings > 1 THEN search_key
            ELSE concat_ws(
                '|', office, origin_city, destination_city, CAST(leaves AS STRING), CAST(comes_back AS STRING)
            )
        END AS trip
    FROM ({robots}) screened
),
compared AS (
    SELECT
        *, lead(moment) OVER (PARTITION BY trip ORDER BY moment, search_key) - moment AS until_next,
        moment - max(CASE WHEN claim = 'booked' THEN moment END) OVER so_far AS since_booked,
        moment - max(CASE WHEN claim = 'doubted' THEN moment END) OVER so_far AS since_doubted,
        moment - max(CASE WHEN claim = 'cancelled' THEN moment END) OVER so_far AS since_cancelled
    FROM in_trips
    WINDOW so_far AS (PARTITION BY trip ORDER BY moment, search_key ROWS UNBOUNDED PRECEDING)
)
SELECT
    s.search_key, s.day, s.search_id, s.office, s.origin_city, s.destination_city, s.searched_at, s.ended_at,
    s.comes_back IS NULL AS one_way, s.crowded, s.user_mark IS NULL AS anonymous,
    CASE
        WHEN s.moment >= c.pending_from THEN 'pending'
        WHEN s.robot THEN 'robots'
        WHEN s.claim = 'booked' THEN 'booked'
        WHEN s.until_next <= {repeat_gap} OR s.since_booked <= {repeat_gap} THEN 'repeats'
        WHEN s.since_doubted <= {repeat_gap} THEN 'in_doubt'
        WHEN s.since_cancelled <= {repeat_gap} THEN 'booked_and_cancelled'
        ELSE 'walked_away'
    END AS fate
FROM compared s
JOIN wanted_days c ON c.day = s.day
