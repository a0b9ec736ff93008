-- Searches that come as no person makes them. User ids play no part, as many robots take a new one each time.
WITH gaps AS (
    SELECT
        *, moment - lag(moment) OVER same_request AS beat,
        lag(moment) OVER same_request - lag(moment, 2) OVER same_request AS beat_before,
        moment - lag(moment) OVER same_route AS pause,
        leaves - lag(leaves) OVER same_route AS leaves_later,
        comes_back - lag(comes_back) OVER same_route AS comes_back_later
    FROM visits
    WINDOW
        same_request AS (PARTITION BY {route}, leaves, comes_back ORDER BY moment, search_key),
        same_route AS (PARTITION BY {route} ORDER BY moment, leaves, comes_back, search_key)
),
steps AS (
    SELECT
        *,
        CASE WHEN beat > 0 AND beat <= beat_before * {beat_ratio} AND beat_before <= beat * {beat_ratio}
            THEN 1 END AS on_beat,
        CASE
            -- A log that rounds its times does not say in which order such searches came.
            WHEN pause = 0 AND moment % 60 = 0 THEN 1
            WHEN pause <= {sweep_pause} AND leaves_later BETWEEN 0 AND {sweep_step}
                AND (leaves_later > 0 OR comes_back_later > 0) THEN 0
            ELSE 1
        END AS begins_sweep
    FROM gaps
),
counted AS (
    SELECT
        *, count(*) OVER request AS times_asked, count(on_beat) OVER request AS on_beats,
        count(CASE WHEN claim = 'booked' THEN 1 END) OVER (PARTITION BY {route}) AS route_bookings,
        sum(begins_sweep) OVER (
            PARTITION BY {route} ORDER BY moment, leaves, comes_back, search_key ROWS UNBOUNDED PRECEDING
        ) AS sweep
    FROM steps
    WINDOW request AS (PARTITION BY {route}, leaves, comes_back)
)
SELECT
    {columns}, times_asked > {most_repeats} AS much_asked, route_bookings,
    (times_asked > {most_repeats} AND on_beats >= (times_asked - 2) * {on_beat_share})
        OR count(*) OVER (PARTITION BY {route}, sweep) > {longest_sweep} AS mechanical
FROM counted
