"""Expressions to run on both Spark and the sandbox. Each {pool} in a form stands for that pool's values in turn."""

POOLS = {
    name: [value.strip() for value in values.split(" ; ")]
    for name, values in {
        "text": r"""'Ab-c 12' ; '' ; CAST(NULL AS STRING) ; ' é日本Я ' ; 'a.b..c' ; 'aaa' ; 'x😀\ny' ; 'straße İΣ' ; """
        "'e\u0301\u00a0' ; 1234",
        "part": "'a' ; '' ; NULL ; '.' ; 'aa' ; '日' ; 'b-'",
        "n": "1 ; 0 ; -1 ; 2 ; -3 ; 20 ; -20 ; NULL ; '2'",
        "far": "2147483647 ; -2147483648 ; 3",
        "number": """7 ; -2 ; 0 ; 2147483647 ; -2147483648 ; 9223372036854775807 ; 100Y ; 3S ; 2.5 ; -0.05 ; """
        """CAST(1234.5 AS DECIMAL(10, 2)) ; CAST(2 AS DECIMAL(38, 18)) ; 2.675e0 ; -1.5D ; 1e300 ; 0.1F ; NULL ; """
        "12.345BD ; '3' ; double('NaN')",
        "exact": "7 ; -3L ; 2.5 ; -0.07 ; CAST(1234.5 AS DECIMAL(10, 2)) ; CAST(2 AS DECIMAL(38, 18)) ; int(3)",
        "digits": r"""'12' ; ' -7\t' ; '+1' ; '1.5' ; '-.555' ; '1.' ; '1e2' ; '' ; 'x' ; '1_0' ; '0x1F' ; '300' ; """
        "'99999999999999999999' ; 'NaN' ; '-Infinity' ; '1d' ; '999.995' ; '1 2'",
        "truth": "'t' ; 'YES' ; ' no ' ; '0' ; 'on' ; '' ; '2' ; 'False'",
        "moment": "'2024-02-29' ; '2023-02-29' ; '2024-1-5' ; ' 2024-01-05 10:20 ' ; '2024-01-05T23:20:30.120-02:30' ; "
        "'2024-01-05 10:20:30Z' ; '2024' ; '2024/01/05' ; 'x' ; '' ; '0001-01-01' ; '2024-01-05 24:00:00' ; "
        "'2024-13-01' ; '05-01-2024' ; '12' ; '1500-03-01 00:00:00.000001'",
        "day": "DATE '2024-02-29' ; DATE '1969-12-31' ; TIMESTAMP '2023-01-01 23:59:58.5' ; '2021-10-31' ; date(NULL)",
        "bool": "true ; false ; boolean(NULL)",
        "any": "1 ; 1.0 ; 1e0 ; '1' ; 'a' ; NULL ; true ; DATE '2024-01-01' ; TIMESTAMP '2024-01-01 00:00:00' ; 2L",
        "list": "array(1, 2, 3) ; array(1, NULL) ; CAST(NULL AS ARRAY<INT>) ; CAST(array() AS ARRAY<INT>)",
        "numeric": "TINYINT ; INT ; BIGINT ; DECIMAL(5, 2) ; DECIMAL(2, 2) ; DOUBLE ; FLOAT",
        "subject": r"""'Ab12 ab_3@x.org' ; '' ; 'é1\rb' ; 'ab\n' ; string(NULL) ; 'a-]\\$b' ; """ "'a\x0bK\u212a😀'",
        "regex": r"""'[0-9]' ; r'\d+' ; r'(\w+)@(\w+)\.' ; '.' ; r'\s' ; r'[^\W\d]' ; '(?i)AB|k' ; '^a' ; 'b$' ; """
        r"""r'\bab' ; '(a|ab)(1)?' ; '(?s)(.)(.)' ; 'a*' ; '^(.*)' ; r'\p{Lu}' ; r'[\w.-]{2,3}?' ; r'[\]\\$-]' ; """
        r"""'a(?=b)' ; '[a-c&&b]' ; r'(a)\1' ; 'a++' ; '(' ; '[[:alpha:]]' ; '(?:a|b)+' ; r'\S\D'""",
        "glob": r"""'a%' ; '%' ; '' ; '_b%' ; r'a\_' ; r'%\\%' ; 'A_' ; '%.%' ; r'a\b' ; NULL ; '_%_y' ; '%É%'""",
        "unit": "'year' ; 'MM' ; 'quarter' ; 'week' ; 'DD' ; 'hour' ; 'second' ; 'eon'",
        "column": "i ; d ; f ; s",
    }.items()
}

ROWS = (
    "VALUES (1, 1.25, 0.5e0, '10'), (2, -0.10, 2e0, '9'), (2, 7.00, 1e0, '9'), (NULL, NULL, NULL, NULL) t(i, d, f, s)"
)


def _each(names, *forms):
    return {name: [form.replace("<f>", name) for form in forms] for name in names.split()}


def _infix(operators, *forms):
    return {name: [form.replace("<op>", operator) for form in forms] for name, operator in operators.items()}


FUNCTIONS = {
    **_each("length len char_length lower lcase upper ucase ltrim rtrim md5 sha sha1", "<f>({text})"),
    **_each("contains startswith endswith instr", "<f>({text}, {part})"),
    **_each("left right", "<f>({text}, {n})", "<f>('abc', {far})"),
    **_each("substr substring", "<f>({text}, {n})", "<f>('aé😀de', {n}, {n})", "<f>('abc', {far}, {far})"),
    **_each("lpad rpad", "<f>({text}, {n})", "<f>('é😀c', {n}, {part})"),
    **_each(
        "split_part substring_index", "<f>({text}, {part}, {n})", "<f>('a.b..c', '.', {n})", "<f>('a', '.', {far})"
    ),
    "concat": ["concat({text}, {any})", "concat()", "concat({list}, {list})", "concat(array('a'), array('b'))"],
    "concat_ws": ["concat_ws({part}, {text}, NULL, 'z')", "concat_ws('-')", "concat_ws('-', array('a', NULL), '')"],
    "locate": ["locate({part}, {text})", "locate({part}, 'a.aa日', {n})"],
    "repeat": ["repeat({text}, {n})"],
    "replace": ["replace({text}, {part})", "replace({text}, {part}, {part})"],
    "translate": ["translate({text}, {part}, {part})", "translate('abca', 'aba', 'xyz')"],
    "reverse": ["reverse({text})", "reverse({list})"],
    "trim": [
        *("trim({text})", "trim(BOTH {part} FROM {text})", "trim(leading 'a' FROM 'aba')"),
        *("trim(TRAILING FROM ' a ')", "trim('ab', 'abcba')"),
    ],
    "mask": ["mask({text})", "mask('Aa1-é', 'Q', NULL, '#', '*')", "mask('Aa1 ', NULL, NULL)", "mask('A', 'xy')"],
    "sha2": ["sha2({text}, 256)", "sha2('a', 0)", "sha2(CAST('é' AS BINARY), 256)", "sha2('a', 512)"],
    "regexp_like": ["regexp_like('Ab12 ab_3@x.org', {regex})"],
    "regexp_extract": ["regexp_extract({subject}, {regex}, 0)", "regexp_extract('ab_3@x.org', {regex})"],
    "regexp_replace": [
        *("regexp_replace({subject}, {regex}, '<$0>')", "regexp_replace('Ab12 ab_3@x.org', {regex}, '*')"),
        r"regexp_replace({subject}, '(a)(x)?(b)', r'$3\$\\$2$11\n')",
    ],
    "split": ["split({subject}, {regex})", "split(',a,,b,', ',')", "split('', ',')"],
    **_each("abs floor ceil ceiling", "<f>({number})"),
    "isnan": ["isnan({number})", "isnan(CAST('NaN' AS DOUBLE))", "isnan(CAST('NaN' AS FLOAT))", "isnan(NULL)"],
    "round": ["round({number})", "round({number}, 2)", "round({number}, -1)", "round(1250, -2)", "round(0.5, -3)"],
    **_each("greatest least", "<f>({number}, {number})", "<f>({part}, 'b', NULL)"),
    **_each("year quarter month day dayofmonth hour minute last_day to_date", "<f>({day})"),
    **_each("date_add date_sub add_months", "<f>({day}, {n})"),
    "datediff": ["datediff({day}, {day})"],
    "make_date": ["make_date(2024, {n}, 29)", "make_date(2023, 2, 29)"],
    "trunc": ["trunc({day}, {unit})"],
    "date_trunc": ["date_trunc({unit}, {day})"],
    "date_format": ["date_format({day}, 'yyyy-MM-dd HH:mm:ss')", "date_format(DATE '0001-02-03', 'dd/MM/yyyy')"],
    **_each("if iff", "<f>({bool}, {any}, {any})", "<f>(true, 1, 1 / 0)"),
    "nvl2": ["nvl2({any}, 1, 2.5)"],
    **_each("coalesce nvl ifnull nullif", "<f>({any}, {any})", "<f>({exact}, {exact})"),
    **_each("isnull isnotnull typeof", "<f>({any})"),
    "array": ["array({any}, {any})", "array(array(1), array(2.5))"],
    "map": ["map('a', {any}, 'b', 1)", "map(1, 'a', 2L, NULL)"],
    "struct": ["struct(1, 'a' AS b)", "struct(2.5, NULL).col1"],
    "named_struct": ["named_struct('a', {any}, 'B c', array(1))", "named_struct('a', 1).A"],
    "array_compact": ["array_compact({list})", "array_compact(array({part}, NULL))", "array_compact(array(array(1)))"],
    "array_contains": ["array_contains({list}, {n})", "array_contains(array('a', 'é'), {part})"],
    "element_at": ["element_at({list}, {n})", "element_at(map('a', 1), {part})"],
    "size": ["size({list})", "size(map(1, 2))"],
    **_each("string int bigint double boolean date timestamp", "<f>({any})"),
    **_each(
        "count sum min max avg",
        f"(SELECT <f>({{column}}) FROM {ROWS})",
        f"(SELECT <f>(DISTINCT {{column}}) FILTER (WHERE i > 1) FROM {ROWS})",
        f"(SELECT <f>(d) FROM {ROWS} WHERE false)",
    ),
    **_each(
        "row_number rank dense_rank", f"(SELECT sum(n * i) FROM (SELECT i, <f>() OVER (ORDER BY i) n FROM {ROWS}))"
    ),
    **_each("now getdate", "<f>() = current_timestamp()", "if(false, <f>(), NULL)"),
    "localtimestamp": ["localtimestamp() = CAST(now() AS TIMESTAMP_NTZ)"],
    "curdate": ["curdate() = current_date", "if(false, curdate(), NULL)"],
    "unix_timestamp": [
        *("unix_timestamp() = unix_timestamp(now())", "unix_timestamp({day})"),
        "unix_timestamp(TIMESTAMP '1969-12-31 23:59:58.5')",
    ],
    "current_date": ["current_date() > DATE '2020-01-01'", "if(false, current_date, NULL)"],
    "current_timestamp": ["current_timestamp() > DATE '2020-01-01'", "if(false, current_timestamp, NULL)"],
}

# By the name of sqlglot's node.
OPERATORS = {
    **_infix(
        {"Add": "+", "Sub": "-", "Mul": "*", "Div": "/", "Mod": "%", "IntDiv": "div"},
        *(
            "{number} <op> {number}",
            "{exact} <op> {exact}",
            "{n} <op> {n}",
            "-2147483648 <op> -1",
            "2.5 <op> -0.05",
            "NULL <op> 2.5",
            "2.5 <op> NULL",
        ),
        "DATE '2024-02-29' <op> 1",
    ),
    **_infix(
        {"EQ": "=", "NEQ": "!=", "GT": ">", "GTE": ">=", "LT": "<", "LTE": "<=", "NullSafeEQ": "<=>"}
        | {"NullSafeNEQ": "IS DISTINCT FROM"},
        *("{any} <op> {any}", "{number} <op> {number}", "{part} <op> 'B'", "{list} <op> array(1, NULL)"),
    ),
    **_infix({"And": "AND", "Or": "OR"}, "{bool} <op> {bool}", "{bool} <op> 1 / 0 > 1", "{bool} <op> true <op> NULL"),
    **_infix({"Like": "LIKE", "ILike": "ILIKE"}, "{text} <op> {glob}", r"'a_' NOT <op> {glob}"),
    "Not": ["!{bool}", "NOT {bool}", "NOT 1 = 2 AND false"],
    "Neg": ["-({number})", "- - 1", "-9223372036854775808", "-9223372036854775809", "-mod(-7, 3)"],
    "Is": ["{any} IS NULL", "{any} IS NOT NULL", "{bool} IS TRUE", "{bool} IS NOT FALSE", "1 = 2 IS NULL"],
    "In": ["{any} IN ({any}, NULL)", "{n} NOT IN (1, 2.0)", f"{{n}} IN (SELECT i FROM {ROWS})"],
    "Between": ["{number} BETWEEN -2 AND 7", "{part} NOT BETWEEN 'a' AND NULL"],
    "Exists": [f"EXISTS (SELECT 1 FROM {ROWS} WHERE i = {{n}})"],
    "Escape": ["'a%' LIKE 'a!%' ESCAPE '!'", r"r'a\b' NOT LIKE r'a\_' ESCAPE '!'", "'a!' LIKE '%!!' ESCAPE '!'"],
    "RegexpLike": ["{subject} RLIKE {regex}", "'a' NOT RLIKE 'b'", "'a' REGEXP 'a'"],
    "DPipe": ["{text} || {number}", "1 + 2 || 3", "1 || 2 + 3"],
    "Bracket": ["{list}[{n}]", "map('a', 1)[{part}]", "split('a,b', ',')[2 - 1]", "named_struct('a', 1)['a']"],
    "Case": ["CASE WHEN {bool} THEN {any} ELSE {any} END", "CASE {any} WHEN 1 THEN 'a' WHEN NULL THEN 'b' END"],
    **_infix(
        {"Cast": "CAST", "TryCast": "TRY_CAST"},
        *("<op>({digits} AS INT)", "<op>({digits} AS DECIMAL(5, 2))", "<op>({digits} AS DOUBLE)"),
        *("<op>({number} AS {numeric})", "<op>({number} AS STRING)", "<op>({number} AS BOOLEAN)"),
        *("<op>({truth} AS BOOLEAN)", "<op>({bool} AS {numeric})", "<op>({moment} AS DATE)"),
        *("string(<op>({moment} AS TIMESTAMP))", "string(<op>({moment} AS TIMESTAMP_NTZ))", "<op>({day} AS STRING)"),
        *("<op>({text} AS BINARY)", "string(<op>({text} AS BINARY))", "<op>('abc' AS VARCHAR(2))", "'1'::INT"),
        *("<op>({list} AS ARRAY<STRING>)", "<op>({list} AS STRING)", "<op>(map(1, 2.7) AS MAP<STRING, INT>)"),
        "<op>(named_struct('b', 1.9, 'a', 2) AS STRUCT<a: INT, b: STRING>)",
    ),
    "Interval": [
        *("{day} + INTERVAL 1 YEAR", "{day} - INTERVAL '2' DAY", "{day} + INTERVAL 25 HOURS"),
        *("{day} - INTERVAL 1 MONTH", "{day} + INTERVAL 1 WEEK"),
    ],
    "Window": [
        f"(SELECT sum(n) FROM (SELECT avg({{column}}) OVER (PARTITION BY s ORDER BY i DESC) n FROM {ROWS}))",
        f"(SELECT sum(n) FROM (SELECT sum(d) OVER (ORDER BY f ROWS 1 PRECEDING) n FROM {ROWS}))",
    ],
    "Filter": [f"(SELECT count(*) FILTER (WHERE s < 10) FROM {ROWS})"],
}

NESTED = "(SELECT 1 AS id, named_struct('email', 'e', 'geo', named_struct('lat', 2, 'lon', 3)) AS home) t"
QUERIES = [
    f"SELECT * EXCEPT (I, s), i + 1 AS i, i * 2 AS j FROM (SELECT * FROM {ROWS} WHERE f < 2) WHERE i = 1",
    f"SELECT * EXCEPT (i), string(i) AS i FROM (SELECT i FROM {ROWS}) ORDER BY 1",
    r"SELECT '\u0041\u00e9\u000a', '\\u0041', '\u00g1', r'\u0041'",
    f"SELECT home.geo.*, t.home.geo.*, id FROM {NESTED}",
    f"SELECT t.home.email, home.geo.lat, t.home.geo.lon + 1 FROM {NESTED}",
    f"SELECT x FROM VALUES (0), (1), (NULL) v(x) WHERE x NOT IN (SELECT i FROM {ROWS}) OR x = 1",
    f"SELECT if(x IN (SELECT i FROM {ROWS}), 1, 0) FROM VALUES (0), (1), (NULL) v(x) ORDER BY x",
    f"WITH q AS (SELECT * FROM {ROWS}) SELECT count(*) FROM (q a JOIN q b ON a.i + 1 = b.i)",
    f"SELECT i FROM {ROWS} WHERE i IN (SELECT 1 UNION SELECT 3L)",
    f"SELECT upper(left(s, 1)) k, sum(d) / count(*) FROM {ROWS} GROUP BY upper(left(s, 1)) ORDER BY k",
    f"SELECT lpad(reverse(mask(s)), 3, '0'), count(*) FROM {ROWS} GROUP BY lpad(reverse(mask(s)), 3, '0') ORDER BY 1",
    f"SELECT i + 1 AS j, max(d) m FROM {ROWS} GROUP BY ALL HAVING m * 2 > 1 ORDER BY j DESC",
    f"SELECT i + 1 AS j, j * 1.5 FROM {ROWS} WHERE i <> 1 AND 4 / (i - 1) > 1 LIMIT 1",
    f"SELECT i - 1 <> 0 AND 4 / (i - 1) > 1, coalesce(i, 0, 1 div 0) FROM {ROWS} ORDER BY f",
    f"WITH q AS (SELECT * FROM {ROWS}) SELECT a.i, b.s FROM q a LEFT JOIN q b ON a.i + 8 = b.s ORDER BY 1, 2",
    f"WITH q AS (SELECT * FROM {ROWS}) SELECT i * 2 FROM q a JOIN q b USING (i) ORDER BY 1 DESC",
    f"WITH q AS (SELECT * FROM {ROWS}) SELECT (SELECT max(d) + 1 FROM q WHERE q.i = o.i) FROM q o ORDER BY 1",
    f"SELECT i FROM {ROWS} UNION SELECT 2.5 UNION ALL SELECT NULL ORDER BY 1",
    "SELECT t.p.x + 1, p.x FROM VALUES (named_struct('x', 1)), (named_struct('x', 2.5)) t(p) ORDER BY 1",
]

# Each runs on a new table with these columns and one row.
INSERTED_INTO = "a INT, B STRING, c STRUCT<x: INT, y: INT>, d ARRAY<STRUCT<x: INT, y: INT>>"
INSERTS = [
    "INTO t BY NAME SELECT 'x' AS b, 1 AS A",
    "INTO TABLE t BY NAME (SELECT 2.5 AS a, 3 AS b)",
    "OVERWRITE t BY NAME WITH q AS (SELECT 5 AS a) SELECT * FROM q",
    "OVERWRITE TABLE t BY NAME SELECT 1 AS a WHERE false",
    "INTO t BY NAME SELECT named_struct('Y', 1, 'x', 2L) AS c, array(named_struct('y', 3, 'x', 4), NULL) AS d",
    "INTO t (c) SELECT named_struct('y', 1, 'x', 2) AS c",
    "INTO t BY NAME SELECT NULL AS c",
    "INTO t BY NAME SELECT named_struct('y', 1) AS c",
    "INTO t BY NAME SELECT named_struct('x', 1, 'y', 2, 'z', 3) AS c",
    "INTO t BY NAME SELECT 1 AS a, 2 AS z",
    "INTO t BY NAME SELECT 1 AS a, 2 AS A",
    "INTO t BY NAME SELECT 1 AS a, 2 AS b, NULL AS c, NULL AS d, 5 AS e",
    "INTO t BY NAME VALUES (1)",
    "INTO t (a) BY NAME SELECT 1 AS a",
]
