-- Which searches are robots', and which traveller made each of the others, as far as that is known.
WITH users AS (
    SELECT day, user_mark, count(*) > count(claim) * {searches_per_booking} AS idle
    FROM patterns WHERE user_mark IS NOT NULL
    GROUP BY day, user_mark HAVING count(*) > {robot_searches}
),
-- A busy id that does book is an agent's or a placeholder, and stands for no one traveller.
by_user AS (
    SELECT
        p.*, p.mechanical OR coalesce(u.idle, false) AS suspect,
        CASE WHEN u.user_mark IS NULL THEN p.user_mark END AS traveller
    FROM patterns p LEFT JOIN users u ON u.day = p.day AND u.user_mark = p.user_mark
),
offices AS (
    SELECT day, office, count(*) AS searches, count(claim) AS claimed FROM by_user WHERE NOT suspect
    GROUP BY day, office
),
idle_offices AS (
    SELECT day, office FROM offices
    QUALIFY claimed = 0 AND searches > {robot_searches}
        AND CAST(searches AS DOUBLE) * CAST(sum(claimed) OVER (PARTITION BY day) AS DOUBLE)
            > {missed_bookings} * CAST(sum(searches) OVER (PARTITION BY day) - searches AS DOUBLE)
)
SELECT
    s.*, (s.suspect OR o.day IS NOT NULL) AND coalesce(s.claim = 'doubted', true) AS robot
FROM by_user s
LEFT JOIN idle_offices o ON o.day = s.day AND o.office IS NOT DISTINCT FROM s.office
