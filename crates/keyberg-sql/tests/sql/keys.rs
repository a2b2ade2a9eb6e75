//! No SQL write leaves a key twice, or a hash that is not its row's.

use keyberg::Settings;

use crate::support::Lake;

fn lake() -> Lake {
    Lake::new("CREATE TABLE t (id INT PRIMARY KEY, city STRING); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
}

#[test]
fn a_key_is_never_stored_twice() {
    let lake = lake();
    lake.refuses("INSERT INTO t VALUES (3, 'c'), (1, 'c')", "already has key id=1");
    lake.refuses("INSERT INTO t VALUES (3, 'c'), (3, 'c')", "key id=3 would get 2 rows");
    lake.refuses("INSERT INTO t VALUES (NULL, 'c')", "every row needs a key");
    lake.refuses("UPDATE t SET id = 2 WHERE id = 1", "already has key id=2");
    lake.refuses("UPDATE t SET id = 7", "would get 2 rows");
    let merge =
        |on: &str, clauses: &str| format!("MERGE INTO t USING (SELECT 1 AS id, 'b' AS city) s ON {on} {clauses}");
    lake.refuses(&merge("t.city = s.city", "WHEN MATCHED THEN UPDATE SET *"), "already has key id=1");
    lake.refuses(&merge("t.id = s.id AND t.city = s.city", "WHEN NOT MATCHED THEN INSERT *"), "already has key id=1");
    lake.refuses(&merge("t.id = s.id + 1", "WHEN MATCHED THEN UPDATE SET *"), "already has key id=1");
    lake.refuses(
        &merge("false", "WHEN NOT MATCHED THEN INSERT * WHEN NOT MATCHED BY SOURCE THEN UPDATE SET city = 'z'"),
        "already has key id=1",
    );
    assert_eq!(lake.rows("SELECT id, city FROM t"), "1,a; 2,b");
}

#[test]
fn keys_may_trade_places_and_hashes_follow() {
    let lake = lake();
    lake.run("UPDATE t SET id = 3 - id; UPDATE t SET city = 'c' WHERE id = 1");
    let query = "SELECT id, city FROM t WHERE hash_id = xxhash64(id) AND hash_diff = sha2(city, 256)";
    assert_eq!(lake.rows(query), "1,c; 2,a");
    assert_eq!(lake.rows("SELECT city FROM t WHERE id = 2"), "a");
}

#[test]
fn a_given_hash_must_be_the_rows() {
    let lake = lake();
    lake.refuses("UPDATE t SET hash_id = 5", "not the table's xxhash64 hash");
    lake.refuses("UPDATE t SET city = 'z', hash_diff = hash_diff", "not the table's sha256 hash");
    lake.run("INSERT INTO t VALUES (3, 'c', xxhash64(3), NULL)");
    assert_eq!(lake.rows("SELECT count(*) FROM t WHERE hash_diff = sha2(city, 256)"), "3");
}

#[test]
fn a_normalised_key_is_unique_in_any_spelling_and_compared_exactly() {
    let lake =
        Lake::new("CREATE TABLE t (code STRING PRIMARY KEY) OPTIONS (normalize 'upper'); INSERT INTO t VALUES ('ab')");
    lake.refuses("INSERT INTO t VALUES ('AB')", "already has key");
    assert_eq!(lake.rows("SELECT code FROM t WHERE code = 'AB'"), "");
    let merge = "MERGE INTO t USING (SELECT 'AB' AS code) s ON t.code = s.code WHEN MATCHED THEN DELETE";
    assert_eq!(lake.write(merge).counts.deleted, 0);
}

#[test]
fn a_refused_spelling_is_told_the_on_clause_that_finds_it() {
    let lake = Lake::new(
        "CREATE TABLE t (k STRING PRIMARY KEY) OPTIONS (normalize 'trim,upper'); INSERT INTO t VALUES (' ab ')",
    );
    let merge = |on| {
        format!(
            "MERGE INTO t USING (SELECT 'ab' AS k) s ON {on} WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *"
        )
    };
    let advised = "upper(trim(t.k)) = upper(trim(s.k))";
    lake.refuses(&merge("t.k = s.k"), advised);
    assert_eq!(lake.write(&merge(advised)).counts.updated, 1);
}

#[test]
fn keys_are_guarded_without_an_index() {
    let lake = Lake::new(
        "CREATE TABLE t (id INT PRIMARY KEY) TBLPROPERTIES ('keyberg.index.enabled' = 'false'); INSERT INTO t VALUES (1)",
    );
    lake.refuses("INSERT INTO t VALUES (1)", "already has key");
    let report = lake.write("MERGE INTO t USING (SELECT 1 AS id) s ON t.id = s.id WHEN MATCHED THEN DELETE");
    assert_eq!((report.counts.deleted, report.pruning.files_searched), (1, 1));
}

#[test]
fn racing_writers_neither_double_a_key_nor_lose_an_update() {
    // On a busy machine the writers may run one after another, which proves nothing.
    assert!((0..100).any(|_| race_four_writers()), "no race was lost");
}

/// Checks the table that they leave, and says whether any of them lost a race.
fn race_four_writers() -> bool {
    let lake =
        Lake::with(Settings::default(), "CREATE TABLE t (id INT PRIMARY KEY, n INT); INSERT INTO t VALUES (0, 0)");
    let writer = || {
        let (mut inserted, mut attempts) = (0, 0);
        for id in 1..=4 {
            inserted += u32::from(lake.session.sql(format!("INSERT INTO t VALUES ({id}, 0)")).wait().is_ok());
            let merge =
                "MERGE INTO t USING (SELECT max(n) + 1 AS n FROM t) s ON t.id = 0 WHEN MATCHED THEN UPDATE SET n = s.n";
            attempts += lake.write(merge).attempts;
        }
        (inserted, attempts)
    };
    let done = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(writer)).map(|thread| thread.join().unwrap()));
    assert_eq!(done.iter().map(|(inserted, _)| inserted).sum::<u32>(), 4);
    assert_eq!(lake.rows("SELECT id, n FROM t"), "0,16; 1,0; 2,0; 3,0; 4,0");
    done.iter().any(|(_, attempts)| *attempts > 4)
}
