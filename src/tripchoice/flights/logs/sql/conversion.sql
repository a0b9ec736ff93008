-- The searches of each office and day by their fate, and the walk-aways among them that were sampled.
SELECT f.*, coalesce(s.sampled, 0) AS sampled
FROM (SELECT office, day, count(*) AS searches, {counts} FROM fates GROUP BY office, day) f
LEFT JOIN (SELECT office, day, count(*) AS sampled FROM sample WHERE NOT booked GROUP BY office, day) s
    ON s.day = f.day AND s.office IS NOT DISTINCT FROM f.office
