SELECT id, row_number() OVER w, rank() OVER v, dense_rank() OVER v, percent_rank() OVER v, cume_dist() OVER v, ntile(4) OVER w FROM a WINDOW w AS (PARTITION BY s ORDER BY x DESC NULLS FIRST, id), v AS (PARTITION BY s ORDER BY x)
SELECT id, lag(s) OVER w, lead(x, 2, 9) OVER w, lag(x, 2 IGNORE NULLS) OVER w, lead(x, -1, k IGNORE NULLS) OVER w FROM a WINDOW w AS (PARTITION BY k ORDER BY id)
SELECT id, first_value(x) OVER w, last_value(x IGNORE NULLS) OVER w, nth_value(s, 2) OVER w, last(s) OVER w FROM a WINDOW w AS (ORDER BY id ROWS BETWEEN 1 PRECEDING AND 2 FOLLOWING)
SELECT id, sum(x) OVER (), sum(x) OVER (PARTITION BY s), sum(x) OVER (ORDER BY k), count(*) OVER (ORDER BY s GROUPS BETWEEN 1 FOLLOWING AND 2 FOLLOWING) FROM a
SELECT id, avg(x / 4) OVER w, max(s) OVER w, count(DISTINCT x) OVER w, median(x) OVER w, sum(DISTINCT x) OVER w FROM a WINDOW w AS (ORDER BY k DESC RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING)
SELECT id, string_agg(s, '') OVER (w ROWS 3 PRECEDING), sum(x) FILTER (WHERE x <> 0) OVER w FROM a WINDOW w AS (ORDER BY id)
SELECT id, count(*) OVER (ORDER BY DATE '2024-01-20' + id::INT RANGE INTERVAL 3 DAY PRECEDING) FROM a
SELECT k, sum(x), rank() OVER (ORDER BY sum(x)), sum(sum(x)) OVER (ORDER BY k), k IN (SELECT y FROM b) FROM a GROUP BY k HAVING count(*) > 2
SELECT id, count(*) OVER () FROM a QUALIFY row_number() OVER (PARTITION BY s ORDER BY x, id) <= 2
SELECT id, rank() OVER (PARTITION BY s ORDER BY x DESC) AS r FROM a QUALIFY r < 3
SELECT id, (SELECT max(r) FROM (SELECT rank() OVER (ORDER BY y) AS r FROM b WHERE b.k = a.k) i) FROM a
SELECT id, unnest([x, k]), row_number() OVER (ORDER BY id), count(*) OVER (PARTITION BY k) IN (SELECT y FROM b) FROM a
SELECT DISTINCT s, max(x) OVER (PARTITION BY s) FROM a ORDER BY max(x) OVER (PARTITION BY s), s
