SELECT * FROM a JOIN b ON a.k = b.k
SELECT * FROM a LEFT JOIN b ON a.k = b.k AND a.x < b.y AND b.t = 'p' AND a.s <> 'q'
SELECT * FROM a RIGHT JOIN b ON a.k = b.k AND a.x > 2 AND b.y > 2 WHERE b.t <> 'q'
SELECT * FROM a FULL JOIN b ON a.k = b.k AND a.s = b.t WHERE a.x IS NULL OR b.y > 1
SELECT * FROM a LEFT JOIN b ON a.k = b.k WHERE b.y IS NULL
SELECT *, a.k, b.k FROM a FULL JOIN b USING (k) LEFT JOIN c USING (k)
SELECT * FROM a NATURAL RIGHT JOIN c
SELECT * FROM a SEMI JOIN b ON a.k = b.k AND a.x <> b.y
SELECT * FROM a ANTI JOIN b ON a.k = b.k AND a.x > 2
SELECT * FROM a ANTI JOIN b USING (k)
SELECT count(*) FROM a, b, c
SELECT a.id, b.id FROM a JOIN b ON a.x < b.y
SELECT a.id, b.id FROM a JOIN b ON a.x + 1 = b.y * 2 AND a.s IS NOT DISTINCT FROM b.t
SELECT a.id, c.k FROM a JOIN c ON a.x = c.f
SELECT s, sum(x * y), count(c.f) FROM a, c, b WHERE a.k = b.k AND b.y = c.k AND t LIKE 'p%' GROUP BY s
SELECT sum(x) FROM a, b WHERE (a.k = b.k AND s = 'p' AND y > 1) OR (a.k = b.k AND s = 'q' AND y < 3)
SELECT count(*), count(a.id), count(b.id) FROM a, b RIGHT JOIN c ON b.k = c.k + 3
SELECT * FROM a LEFT JOIN (b JOIN c ON b.k = c.k) ON a.x = b.y
SELECT l.id, r.id FROM a l JOIN a r ON l.k = r.x WHERE l.id < r.id
SELECT a.id, n FROM a JOIN (SELECT k, count(*) AS n FROM b GROUP BY k) g USING (k) WHERE n > 1
SELECT a.id, value FROM a JOIN b ON a.k = b.k, sequence(1, b.y) AS q(value) WHERE value > x
SELECT a.id FROM a JOIN b ON a.k = b.k AND b.y = (SELECT max(y) FROM b i WHERE i.k = a.k)
SELECT a.id, b.id FROM a LEFT JOIN b ON a.k = b.k AND b.y > (SELECT avg(x) FROM a)
WITH g AS (SELECT k, sum(x) AS n FROM a GROUP BY k) SELECT * FROM g WHERE n = (SELECT max(n) FROM g)
WITH g AS (SELECT k, x FROM a WHERE x > 1) SELECT l.x, r.k FROM g l JOIN g r ON l.k = r.x
SELECT id, z.* FROM a, LATERAL (SELECT y, x + y AS total FROM b WHERE b.k = a.k ORDER BY b.id DESC LIMIT 2) z
SELECT a.id, n FROM a LEFT JOIN LATERAL (SELECT t, count(*) AS n FROM b WHERE y < x GROUP BY t) z ON TRUE
SELECT id, (SELECT count(*) FROM b WHERE b.k = a.k), (SELECT sum(y) + x FROM b WHERE y > x) FROM a
SELECT id, (SELECT count(*) FROM b WHERE a.k IS NULL) FROM a
SELECT id, (SELECT y FROM b WHERE b.k = a.k ORDER BY b.id LIMIT 1 OFFSET 1), (SELECT x + 1) FROM a
SELECT id, (SELECT y FROM b WHERE FALSE), EXISTS (SELECT * FROM b), EXISTS (SELECT * FROM b WHERE y > 99) FROM a
SELECT id FROM a WHERE EXISTS (SELECT * FROM b WHERE b.k = a.k AND y <> x) AND NOT EXISTS (SELECT 1 FROM c WHERE c.k = x)
SELECT id FROM a WHERE x > 3 OR EXISTS (SELECT 1 FROM b WHERE t = s AND EXISTS (SELECT 1 FROM c WHERE c.k = b.k AND f > a.x))
SELECT id, k IN (SELECT k FROM b), k NOT IN (SELECT k FROM c), k IN (SELECT y FROM b WHERE t = s) FROM a
SELECT id FROM a WHERE k NOT IN (SELECT k FROM b WHERE b.id < a.id)
SELECT id FROM a WHERE (k, s) IN (SELECT k, t FROM b)
SELECT a.id FROM a, b WHERE a.k = b.k AND b.y IN (SELECT k FROM c GROUP BY k HAVING count(*) > 0)
SELECT id, x > ALL (SELECT y FROM b WHERE b.k = a.k), x <= ANY (SELECT k FROM c), x = ALL (SELECT y FROM b WHERE b.k = a.k), x <> ALL (SELECT y FROM b WHERE t = s) FROM a
SELECT k, sum(x), (SELECT max(y) FROM b WHERE b.k = a.k) FROM a GROUP BY k HAVING sum(x) > (SELECT min(y) FROM b)
SELECT (SELECT count(*) FROM b WHERE b.k = a.k) AS n, sum((SELECT max(y) FROM b WHERE t = s)) FROM a GROUP BY n
SELECT k, count(*) IN (SELECT y FROM b) AS found, (SELECT 1) AS one FROM a GROUP BY ALL
SELECT id, (SELECT count(*) FROM (SELECT y FROM b WHERE y < x UNION SELECT k FROM c) u) FROM a
SELECT id, (SELECT count(*) FROM c LEFT JOIN (SELECT * FROM b WHERE y = x) i ON i.k = c.k) FROM a
SELECT id, (SELECT count(*) FROM c WHERE a.x IN (SELECT y FROM b WHERE b.k = c.k)) FROM a
SELECT id, (SELECT sum(n) FROM sequence(1, x) q(n)) FROM a
SELECT k, s FROM a UNION SELECT y, t FROM b UNION SELECT f, NULL FROM c
SELECT k FROM a UNION ALL SELECT y FROM b ORDER BY k DESC NULLS FIRST LIMIT 9 OFFSET 2
SELECT count(*) FROM (SELECT k, s FROM a UNION ALL BY NAME SELECT t AS s, y FROM b)
SELECT k, s FROM a UNION ALL BY NAME SELECT t AS s, y FROM b
SELECT k, s FROM a INTERSECT SELECT k, t FROM b
SELECT k FROM a INTERSECT ALL SELECT y FROM b
SELECT k, s FROM a EXCEPT SELECT k, t FROM b
SELECT k FROM a EXCEPT ALL SELECT y FROM b INTERSECT SELECT k FROM c
(SELECT id FROM a LIMIT 3) UNION ALL (SELECT id FROM b ORDER BY id DESC LIMIT 2) ORDER BY 1
VALUES (1, 'a', 1.5), (2, NULL, 2)
SELECT * FROM (VALUES (1 + 1, DATE '2024-01-31'), (3, NULL), ((SELECT max(k) FROM c), NULL)) v(k, d) JOIN c USING (k)
SELECT id FROM a ORDER BY id OFFSET 25
SELECT id FROM a ORDER BY id DESC OFFSET 2 FETCH FIRST 3 ROWS ONLY
SELECT DISTINCT ON (k, s) id, k FROM a ORDER BY id DESC
SELECT * FROM (SELECT * FROM a ORDER BY x, id) WHERE k > 1 LIMIT 4
SELECT id, unnest([x, k]) + 1 AS n FROM a
SELECT k, unnest(string_split(max(s), '')) FROM a GROUP BY k
