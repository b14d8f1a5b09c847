//! Redis as a cache.

use crate::rig::{Broker, Rig};

cases!(native_with_tools: an_entry_follows_its_row_through_other_keys_a_filter_and_a_delete);
cases!(tools:
    a_status_column_is_not_cached_and_an_entry_may_expire_or_only_be_deleted,
    several_values_in_a_key_cannot_run_into_each_other,
    a_wrong_setting_of_a_cache_is_refused_with_its_line,
);
cases!(postgres: rows_that_swap_or_shift_their_values_keep_their_entries);
cases!(servers: each_of_several_tables_has_keys_of_its_own_and_a_truncate_is_a_gap);

fn caching(redis: &Broker, key: &str) -> String {
    format!("script\ncache.url = {}\ncache.key = {key}\n", redis.url)
}

fn keys(redis: &Broker) -> Vec<String> {
    redis.entries().into_keys().collect()
}

fn an_entry_follows_its_row_through_other_keys_a_filter_and_a_delete(mut rig: Rig) {
    let redis = Broker::new("redis");
    for source in rig.by_engine(&["shadow"][..], &["log", "shadow"], &["log", "shadow"]) {
        rig.start_afresh();
        redis.peer("flush", "-");
        rig.sql("CREATE TABLE products (id INTEGER PRIMARY KEY, sku VARCHAR(20), stock INTEGER, cost INTEGER)");
        rig.sql("INSERT INTO products VALUES (1, 'a b:c', 5, 1), (2, 'jam', 5, 1), (3, 'tea', 5, 1), (4, 'nut', 0, 1)");
        let rules = "where = stock > 0\nexclude-columns = cost\npark = true\nmax-attempts = 1";
        rig.configure(&format!(
            "source = {source}\ntable = products\n{rules}\n{}",
            caching(&redis, "sku:{{ row.sku }}")
        ));
        rig.rowcall(&["install", "t"]).exits(0);
        rig.rowcall(&["backfill", "t"]).exits(0);
        assert_eq!(keys(&redis), ["sku:a b:c", "sku:jam", "sku:tea"]);
        rig.sql("UPDATE products SET sku = 'bun' WHERE id = 1");
        rig.sql("UPDATE products SET stock = 0 WHERE id = 2");
        rig.sql("DELETE FROM products WHERE id = 3");
        rig.sql("UPDATE products SET stock = 7 WHERE id = 4");
        rig.once().exits(0);
        assert_eq!(keys(&redis), ["sku:bun", "sku:nut"]);
        assert_eq!(redis.entries()["sku:nut"], r#"{"id":4,"sku":"nut","stock":7}"#);

        rig.sql("UPDATE products SET sku = NULL WHERE id = 1");
        rig.sql("UPDATE products SET stock = 8 WHERE id = 4");
        rig.once().exits(1).says("NULL");
        assert_eq!((keys(&redis), &redis.cached_rows()["sku:nut"]["stock"]), (vec!["sku:nut".into()], &8.into()));
    }
}

fn rows_that_swap_or_shift_their_values_keep_their_entries(rig: Rig) {
    let redis = Broker::new("redis");
    rig.sql("CREATE TABLE orders (id int PRIMARY KEY DEFERRABLE, place int UNIQUE DEFERRABLE, item text)");
    rig.sql("INSERT INTO orders VALUES (1, 1, 'a'), (2, 2, 'b'), (3, 3, 'c')");
    for column in ["id", "place"] {
        redis.peer("flush", "-");
        let own = format!(
            "source = shadow\ntable = orders\nmax-rows = 2\n{}",
            caching(&redis, &format!("x:{{{{ row.{column} }}}}"))
        );
        rig.configure(&own);
        rig.rowcall(&["install", "t"]).exits(0);
        rig.rowcall(&["backfill", "t"]).exits(0);
        rig.sql(&format!(
            "UPDATE orders SET {column} = {column} + 1; UPDATE orders SET {column} = 5 - {column} WHERE {column} < 4"
        ));
        rig.once().exits(0);
        let items = Vec::from_iter(redis.cached_rows().into_iter().map(|(key, row)| format!("{key} {}", row["item"])));
        assert_eq!(items, [r#"x:2 "b""#, r#"x:3 "a""#, r#"x:4 "c""#]);
    }
    for (settings, words) in
        [("watch-columns = item", "add it to `watch-columns`"), ("mask.place = last:1", "makes rows alike")]
    {
        rig.configure(&format!(
            "source = shadow\ntable = orders\n{settings}\n{}",
            caching(&redis, "x:{{ row.place }}")
        ));
        rig.rowcall(&["check"]).exits(1).says(words);
    }
}

fn a_status_column_is_not_cached_and_an_entry_may_expire_or_only_be_deleted(rig: Rig) {
    let redis = Broker::new("redis");
    rig.orders(&[1, 1]);
    let own = caching(&redis, "order:{{ row.id }}");
    rig.trigger(&format!("{own}cache.ttl = 1h"));
    rig.once().exits(0);
    let (text, ttl) = &redis.timed_entries()["order:1"];
    assert!(text == r#"{"id":1,"item":"tea"}"# && (3_500_000..=3_600_000).contains(ttl), "{text} {ttl}");

    rig.write("item.json", "[{{ row.item }}]");
    rig.trigger(&format!("{own}template = item.json"));
    rig.sql("UPDATE orders SET status = 2 WHERE id = 1");
    rig.once().exits(0);
    assert_eq!(redis.timed_entries()["order:1"], (r#"["tea"]"#.into(), -1));

    rig.trigger(&format!("{own}cache.mode = invalidate"));
    rig.sql("UPDATE orders SET status = 2 WHERE id = 1");
    rig.once().exits(0);
    assert_eq!(keys(&redis), ["order:2"]);

    rig.trigger(&caching(&redis, "item:{{ row.item }}"));
    rig.rowcall(&["check"]).exits(1).says("an old entry would stay");
}

fn several_values_in_a_key_cannot_run_into_each_other(rig: Rig) {
    let redis = Broker::new("redis");
    rig.sql("CREATE TABLE orders (a TEXT NOT NULL, b TEXT NOT NULL, status INTEGER, PRIMARY KEY (a, b))");
    rig.sql("INSERT INTO orders VALUES ('x:y', 'z', 1), ('x', 'y:z', 1)");
    rig.trigger(&caching(&redis, "pair:{{ row.a }}"));
    rig.rowcall(&["check"]).says("several rows share an entry");
    rig.trigger(&caching(&redis, "pair:{{ row.a }}:{{ row.b }}"));
    rig.once().exits(0);
    assert_eq!(keys(&redis), ["pair:x%3Ay:z", "pair:x:y%3Az"]);
}

fn a_wrong_setting_of_a_cache_is_refused_with_its_line(rig: Rig) {
    for (settings, words) in [
        ("cache.key", "is missing"),
        ("cache.key = orders", "all rows would have one key"),
        ("cache.key = {{ row.id }}", "begin with a word"),
        ("cache.key = o:{{ row.id }}:{{ event }}", "leave `{{ event }}` out"),
        ("cache.url = amqp://u:hunter2@127.0.0.1", "redis://"),
        ("cache.password = hunter2", "given twice"),
        ("cache.mode = invalidate\ncache.ttl = 1h", "`cache.mode = set`"),
        ("format = table", "not for a cache"),
        ("concurrency = 2", "could pass each other"),
    ] {
        rig.trigger(&format!(
            "script\ncache.url = redis://:hunter2@127.0.0.1:1\ncache.key = o:{{{{ row.id }}}}\n{settings}"
        ));
        rig.rowcall(&["check"]).exits(2).says("t.properties:").says(words).never_says("hunter2");
    }
}

fn each_of_several_tables_has_keys_of_its_own_and_a_truncate_is_a_gap(rig: Rig) {
    let redis = Broker::new("redis");
    rig.sql("CREATE TABLE a (id INTEGER PRIMARY KEY); CREATE TABLE b (id INTEGER PRIMARY KEY)");
    rig.configure(&format!("source = log\ntable = a, b\n{}", caching(&redis, "row:{{ row.id }}")));
    rig.rowcall(&["check"]).exits(2).says("add `{{ table }}`");
    rig.configure(&format!("source = log\ntable = a, b\n{}", caching(&redis, "{{ table }}:{{ row.id }}")));
    rig.rowcall(&["install", "t"]).exits(0);
    rig.sql("INSERT INTO a VALUES (1), (2); INSERT INTO b VALUES (1); DELETE FROM a WHERE id = 2");
    rig.once().exits(0);
    assert_eq!(keys(&redis), ["a:1", "b:1"]);
    rig.sql("TRUNCATE b");
    rig.once();
    rig.rowcall(&["status", "--strict"]).exits(1).says("truncated");
}
