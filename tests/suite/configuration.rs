//! Properties files, right and wrong.

use serde_json::json;

use crate::firing::second_trigger;
use crate::rig::Rig;

cases!(sqlite:
    every_mistake_is_told_at_once_with_its_place_and_mend,
    a_file_as_people_save_it_reads_like_a_clean_one,
    settings_that_contradict_each_other_are_refused,
    input_past_a_limit_is_refused,
    a_disabled_trigger_does_not_fire,
    defaults_and_overrides_lie_under_and_over_the_files,
    a_default_or_an_override_that_does_nothing_is_refused,
    one_file_of_a_folder_with_another_ledger_is_refused,
    commands_read_the_variables_of_the_service,
);

fn every_mistake_is_told_at_once_with_its_place_and_mend(rig: Rig) {
    rig.write(
        "t.properties",
        "connection.shop.url = postgres://app:hunter2@db/shop?sslmod=require
trigger.t.connection = shpo
trigger.t.table = orders
trigger.t.status-colum = status
trigger.t.interval = soon
trigger.t.events = insert, upsert
trigger.t.script = ${NO_SUCH_VARIABLE}
trigger.t.table = other
trigger.t.timeout = \"60\"
trigger.t.max-rows = １０
trigger.tt.format = json
",
    );
    let told = [
        "t.properties:1: connection.shop.url: the URL's parameter `sslmod` is not supported; did you mean `sslmode`?",
        "t.properties:2: trigger.t.connection: `shpo`: there is no `connection.shpo.url`; did you mean `shop`?",
        "t.properties:4: trigger.t.status-colum: unknown key; did you mean `status-column`?",
        "t.properties:5: trigger.t.interval: `soon`: give seconds",
        "t.properties:6: trigger.t.events: `insert, upsert`: choose from insert, update, delete",
        "t.properties:7: trigger.t.script:",
        "t.properties:8: trigger.t.table: is also set at",
        "(quotes are read as part of the value)",
        "(it has full-width characters)",
        "trigger.tt.format: no other key names a trigger `tt`; did you mean `t`?",
        "trigger.t.status-column: is missing",
    ];
    told.into_iter().fold(rig.once().exits(2).never_says("hunter2"), |ended, words| ended.says(words));
}

fn a_file_as_people_save_it_reads_like_a_clean_one(rig: Rig) {
    rig.trigger("description = お茶\nend-option = always");
    rig.write("database_trigger.properties", "#DataSpider\r\nmin.execution.id=1000\r\nmax.execution.number=10000\r\n");
    let (clean, listing) = (rig.read("t.properties"), rig.rowcall(&["list-triggers", "--json"]).exits(0).json());
    let utf_16: Vec<u8> = format!("\u{FEFF}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let untidy = format!(
        "\u{FEFF}{}",
        clean.replace('\n', " \t\r\n  ").replace("always", "ALWAYS").replace(".interval =", ".Interval:")
    );
    for variant in [untidy.into_bytes(), utf_16] {
        rig.write("t.properties", variant);
        assert_eq!(rig.rowcall(&["list-triggers", "--json"]).exits(0).json(), listing);
    }
    rig.write("t.properties", b"# fine\ntrigger.t.description = caf\xE9\n");
    rig.once().exits(2).says("line 2 is not UTF-8; save the file as UTF-8");
}

fn settings_that_contradict_each_other_are_refused(rig: Rig) {
    let cases = [
        ("status.deleted = 1", "is also the value of"),
        ("status.failed = 500", "0 to 99, or 11000 and up"),
        ("/min.execution.id = 2", "inside the pool"),
        ("delivery = at-most-once", "needs `status.failed`"),
        ("claim = optimistic\nconcurrency = 2", "only by `order-key`"),
        ("wake = notify", "only PostgreSQL"),
        ("xml.root = orders", "does nothing with the other settings; it is for `format = field`"),
        ("cursor.columns = id", "it is for `source = cursor`"),
        ("max-attempts = 2", "a trigger that parks rows"),
        (&format!("/ledger.url = {}", rig.url), "also the ledger"),
        (&second_trigger("ORDERS", "delete"), "already watches `delete`"),
    ];
    for (settings, told) in cases {
        rig.trigger(settings);
        rig.once().exits(2).says(told);
    }
    rig.trigger("");
    rig.rowcall(&["run", "tt"]).exits(2).says("there is no trigger `tt`");
}

fn input_past_a_limit_is_refused(rig: Rig) {
    rig.write("t.properties", "#".repeat(9 << 20));
    rig.once().exits(2).says("larger than the limit of 8 MiB");
    rig.write("t.properties", (0..10_001).map(|number| format!("trigger.t{number}.table = x\n")).collect::<String>());
    rig.once().exits(2).says("more than the limit of 10000");
}

fn a_disabled_trigger_does_not_fire(rig: Rig) {
    rig.orders(&[1]);
    rig.trigger("enabled = false");
    rig.once().exits(0);
    rig.rowcall(&["run", "--once", "t"]).exits(2).says("is disabled");
    assert_eq!(rig.statuses(), [1]);
}

const THREE_TRIGGERS: &str = "connection.db.url = sqlite:shop.db
defaults.connection = db
defaults.status-column = status
defaults.script = script.sh
defaults.interval = 5m
defaults.log-level = NOTICE
trigger.a.table = a
trigger.b.table = b
trigger.b.interval = 250ms
trigger.c.table = c
trigger.c.source = queue
trigger.c.schedule = manual
trigger.c.http.url = http://127.0.0.1:1/
";

fn defaults_and_overrides_lie_under_and_over_the_files(rig: Rig) {
    rig.write("t.properties", THREE_TRIGGERS);
    let listed = |before: &[&str], after: &[&str], key: &str| {
        let all = rig.rowcall(&[before, &["list-triggers", "--json"], after].concat()).exits(0).json();
        serde_json::Value::from_iter(all.as_array().unwrap().iter().map(|trigger| trigger[key].clone()))
    };
    assert_eq!(listed(&[], &[], "interval"), json!([300, 0.25, null]));
    assert_eq!(listed(&[], &[], "script"), json!(["script.sh", "script.sh", null]));
    assert_eq!(listed(&[], &[], "log_level"), json!(["warn", "warn", "warn"]));
    assert_eq!(
        listed(&["-D", "defaults.interval=1h"], &["-Dtrigger.b.interval = 2"], "interval"),
        json!([3600, 2, null])
    );
    assert_eq!(listed(&["-D", "trigger.b.interval="], &[], "interval"), json!([300, 300, null]));
}

fn a_default_or_an_override_that_does_nothing_is_refused(rig: Rig) {
    rig.write("t.properties", THREE_TRIGGERS);
    let cases = [
        ("defaults.intervall=5", "-D: defaults.intervall: unknown key; did you mean `interval`?"),
        ("defaults.cursor.columns=id", "it is for `source = cursor`"),
        ("defaults.max-rows=many", "defaults.max-rows"),
        ("trigger.a.timeout=5 parsecs", "-D: trigger.a.timeout"),
        ("trigger.b.intervl=", "nothing to remove"),
        ("verbose", "write KEY=VALUE"),
    ];
    for (setting, told) in cases {
        let ended = rig.rowcall(&["list-triggers", "-D", setting]).exits(2).says(told);
        assert_eq!(ended.log.matches(told).count(), 1, "{}", ended.log);
    }
    rig.rowcall(&["-D", "log.level=debug", "demo"]).exits(2).says("no use for -D");
}

fn one_file_of_a_folder_with_another_ledger_is_refused(rig: Rig) {
    rig.trigger("");
    rig.write("rowcall.properties", "ledger.url = sqlite:service.db");
    rig.rowcall(&["--config", "t.properties", "pause", "t"]).exits(2).says("would use another ledger");
    assert!(!rig.path("rowcall-ledger.db").exists());
    rig.rowcall(&["pause", "t"]).exits(0);
}

fn commands_read_the_variables_of_the_service(rig: Rig) {
    rig.trigger("owner = ${SHOP_TEAM}");
    ["etc/rowcall", "etc/default"].iter().for_each(|folder| std::fs::create_dir_all(rig.path(folder)).unwrap());
    rig.write("etc/rowcall/t.properties", rig.read("t.properties"));
    rig.write("etc/default/rowcall", "# The service's.\nSHOP_TEAM='Sales $ Co'\n");
    rig.rowcall(&["list-triggers"]).exits(2).says("SHOP_TEAM is not set");
    rig.rowcall(&["--config", "etc/rowcall", "list-triggers"]).exits(0).says("Sales $ Co");
}
