//! Runs the commands of each page in `docs/guides`, as they are written.

use std::process::Command;

use serde_json::json;

use crate::rig::{App, Broker, Ended, Engine, Partner, Rig, Running, Way, repository, until};

cases!(postgres: webhook, reporting_copy, nightly_export, orm_migrations, on_call);
cases!(servers: warehouse, analysts, partner_api, cache, broker);

cases!(servers: chinook_reporting_copy_stays_right_through_a_cascade_a_truncate_and_a_new_column);

struct Guide<'a> {
    rig: &'a Rig,
    /// The commands under each heading, that are yet to be run.
    sections: Vec<(String, String)>,
    variables: Vec<(&'static str, String)>,
}

impl<'a> Guide<'a> {
    /// `variables` stand in for the examples that it exports.
    fn open(rig: &'a Rig, name: &str, variables: &[(&'static str, &str)]) -> Self {
        rig.sql(&std::fs::read_to_string(repository("docs/guides/shop.sql")).unwrap());
        let text = std::fs::read_to_string(repository(&format!("docs/guides/{name}.md"))).unwrap();
        let section = |text: &str| {
            let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());
            (text.lines().next().unwrap().to_owned(), blocks.collect::<String>())
        };
        let mut sections =
            Vec::from_iter(text.split("\n## ").map(section).filter(|(_, commands)| !commands.is_empty()));
        let mut variables = Vec::from_iter(variables.iter().map(|(name, value)| (*name, value.to_string())));
        variables.push(("SHOP", rig.url.clone()));
        for (_, exports) in sections.extract_if(.., |(heading, _)| heading == "Before you begin") {
            assert!(
                exports
                    .lines()
                    .all(|line| variables.iter().any(|(name, _)| line.starts_with(&format!("export {name}="))))
            );
        }
        Self { rig, sections, variables }
    }

    fn shell(&self, commands: &str) -> Command {
        let folder = std::path::Path::new(env!("CARGO_BIN_EXE_rowcall")).parent().unwrap();
        let mut shell = Command::new("bash");
        let mut commands = commands.to_owned();
        if self.rig.engine == Engine::Mysql {
            let url = url::Url::parse(&self.rig.url).unwrap();
            let (port, database) = (url.port().unwrap(), &url.path()[1..]);
            let client = format!("mariadb --no-defaults -h127.0.0.1 -P{port} -uadmin -psecret {database} -e");
            commands = commands.replace("psql \"$SHOP\" -c", &client);
        }
        shell
            .args(["-ec", &commands.replace("    # exits 1", " && exit 9 || [ $? = 1 ]")])
            .current_dir(self.rig.path(""));
        let peers = repository("target/peers/bin");
        shell.env("PATH", format!("{}:{}:{}", folder.display(), peers.display(), std::env::var("PATH").unwrap()));

        shell.env("NO_PROXY", "*").env_remove("ROWCALL_CONFIG").envs(self.variables.iter().cloned());
        shell
    }

    #[track_caller]
    fn next(&mut self, heading: &str) -> String {
        let (own, commands) = self.sections.remove(0);
        assert_eq!(own, heading);
        commands
    }

    fn run(&self, commands: &str) -> Ended {
        self.shell(commands).output().unwrap().into()
    }

    #[track_caller]
    fn follow(&mut self, heading: &str) -> Ended {
        let commands = self.next(heading);
        self.run(&commands).exits(0)
    }

    fn start(&self, command: &str) -> Running {
        let runner = self.rig.spawn(&mut self.shell(&format!("exec {command}")));
        runner.until_it_says("running");
        runner
    }

    fn keep_running(&mut self) -> Running {
        let command = self.next("Keep it running");
        self.start(&command)
    }
}

impl Drop for Guide<'_> {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.sections.is_empty(), "not run: {:?}", self.sections);
    }
}

fn webhook(rig: Rig) {
    let (partner, secret) = (Partner::start(&rig), "whsec_aHVudGVyMi1odW50ZXIyLWh1bnRlcjItaHVudGVyMg==");
    rig.write("secret", secret);
    let mut guide = Guide::open(&rig, "webhook", &[("PARTNER", &partner.url), ("PARTNER_SECRET", secret)]);
    guide.follow("Set it up").says("All is well.");
    guide.follow("Try it").says("success");
    assert_eq!(
        (&partner.requests()[0]["path"], &partner.requests()[0]["method"]),
        (&json!("/orders/7"), &json!("PUT"))
    );
    assert_eq!(partner.documents()[0]["row"]["lines"][0]["item"], "tea");
    let runner = guide.keep_running();
    rig.sql("UPDATE orders SET total = 1 WHERE id = 1");
    until("the update arrives", || partner.documents().len() == 2);
    runner.stop();
}

fn reporting_copy(rig: Rig) {
    let reports = Rig::new(Engine::Mysql, Way::Native, false);
    let mut guide = Guide::open(&rig, "reporting-copy", &[("REPORTS", &reports.url), ("TABLES", "customers,orders")]);
    let ids = || App::connect(&reports.url).numbers("SELECT id FROM orders ORDER BY id");
    guide.follow("Set it up");
    guide.follow("The first load").says("differences: 0");
    assert_eq!(ids(), [1, 2, 3]);
    guide.follow("Try it");
    assert_eq!(ids(), [1, 2]);
    let runner = guide.keep_running();
    rig.sql("INSERT INTO orders (id) VALUES (9)");
    until("the insert arrives", || ids() == [1, 2, 9]);
    runner.stop();
}

fn chinook_reporting_copy_stays_right_through_a_cascade_a_truncate_and_a_new_column(rig: Rig) {
    use crate::chinook::{TABLES, load, named};
    let reports = Rig::new(rig.by_engine(Engine::Sqlite, Engine::Mysql, Engine::Postgres), Way::Native, false);
    load(&rig);
    let old_key = rig.by_engine("", "CONSTRAINT invoice_line_invoice_id_fkey", "FOREIGN KEY FK_InvoiceLineInvoiceId");
    let alter = format!("ALTER TABLE {}", named(&rig, "InvoiceLine"));
    let [invoice, id] = ["Invoice", "InvoiceId"].map(|name| named(&rig, name));
    rig.sql(&format!("{alter} DROP {old_key}"));
    rig.sql(&format!("{alter} ADD FOREIGN KEY ({id}) REFERENCES {invoice} ({id}) ON DELETE CASCADE"));
    let tables = named(&rig, &TABLES.join(","));
    let mut guide = Guide::open(&rig, "reporting-copy", &[("REPORTS", &reports.url), ("TABLES", &tables)]);
    guide.follow("Set it up");
    guide.follow("The first load").says("rows compared: 8715; differences: 0");
    guide.next("Try it");
    let runner = guide.keep_running();
    let agrees = |query: &str| {
        let query = named(&rig, query);
        until(&format!("the copy agrees on {query}"), || {
            App::connect(&reports.url).try_sql(&query).is_ok_and(|rows| rows == rig.sql(&query))
        });
    };
    rig.sql(&named(&rig, "DELETE FROM Invoice WHERE InvoiceId <= 20"));
    agrees("SELECT InvoiceLineId FROM InvoiceLine ORDER BY 1");
    if rig.engine == Engine::Postgres {
        rig.sql("TRUNCATE playlist_track");
    } else {
        rig.sql("CREATE TABLE kept SELECT * FROM InvoiceLine WHERE InvoiceLineId % 3 > 0");
        rig.sql("TRUNCATE InvoiceLine; INSERT INTO InvoiceLine SELECT * FROM kept");
    }
    rig.sql(&named(&rig, "ALTER TABLE Track ADD Mood INTEGER NOT NULL DEFAULT 7"));
    agrees("SELECT COUNT(*) FROM PlaylistTrack");
    agrees("SELECT InvoiceLineId FROM InvoiceLine ORDER BY 1");
    agrees("SELECT TrackId, Mood FROM Track ORDER BY 1");
    until("all is well", || guide.run("rowcall status --strict").code == Some(0));
    guide.run("rowcall verify --all").exits(0);
    runner.stop();
}

fn broker(rig: Rig) {
    let broker = Broker::new("redis");
    let mut guide = Guide::open(&rig, "broker", &[("BROKER", &broker.url)]);
    guide.follow("Set it up");
    guide.follow("Try it").says("urgent").says("delete");
    guide.follow("Tell consumers about commits");
    let metas = Vec::from_iter(broker.changes("commits").into_iter().map(|change| change["meta"].clone()));
    assert_eq!((&metas[0]["changed"], &metas[1]["changed"]), (&json!(["total", "note"]), &json!(["price"])));
    assert!(metas[0]["transaction"].is_string() && metas[0]["transaction"] == metas[1]["transaction"]);
    let committed: jiff::Timestamp = metas[0]["committed_at"].as_str().unwrap().parse().unwrap();
    assert!(jiff::Timestamp::now().duration_since(committed).as_secs().abs() < 300);
    let runner = guide.keep_running();
    rig.sql("INSERT INTO orders (id) VALUES (9)");
    until("the insert arrives", || broker.messages("orders").len() == 4);
    runner.stop();
}

fn warehouse(rig: Rig) {
    let lake = rig.path("lake").display().to_string();
    let mut guide =
        Guide::open(&rig, "warehouse", &[("LAKE", &lake), ("SAMPLES", repository("scripts").to_str().unwrap())]);
    guide.follow("Set it up").says("All is well.");
    guide.follow("The first load");
    guide.follow("Try it");
    let loaded = |query: &str| {
        let script = format!("import duckdb; print(duckdb.connect('warehouse.duckdb').sql({query:?}).fetchall())");
        guide_output(&rig, &script)
    };
    guide.follow("Load each new file");
    assert_eq!(loaded("SELECT id, total::text FROM orders ORDER BY id"), "[(1, '15.00'), (2, '80.00')]");
    rig.sql("ALTER TABLE orders ADD paid INTEGER; UPDATE orders SET paid = 1 WHERE id = 2");
    // Every file comes again, and the newest first.
    guide.run("rowcall run --once; ls -r \"$LAKE\"/*.orders/*/*.parquet | xargs python3 \"$SAMPLES/load-file.py\" warehouse.duckdb").exits(0);
    assert_eq!(loaded("SELECT id, paid FROM orders ORDER BY id"), "[(1, None), (2, 1)]");
    assert_eq!(loaded("SELECT COUNT(*) FROM orders_changes"), "[(6,)]");
    let retype = rig.by_engine("", "ALTER total TYPE", "MODIFY total");
    rig.sql(&format!("ALTER TABLE orders {retype} DECIMAL(14, 4); UPDATE orders SET total = 1.2345 WHERE id = 2"));
    guide
        .run("rowcall run --once; python3 \"$SAMPLES/load-file.py\" warehouse.duckdb \"$LAKE\"/*.orders/*/*.parquet")
        .exits(0);
    assert_eq!(loaded("SELECT total::text FROM orders ORDER BY id"), "[('15.0000',), ('1.2345',)]");
    guide.keep_running().stop();
}

fn guide_output(rig: &Rig, script: &str) -> String {
    let output =
        Command::new(repository("target/peers/bin/python")).args(["-c", script]).current_dir(rig.path("")).output();
    Ended::from(output.unwrap()).exits(0).out.trim().into()
}

fn analysts(rig: Rig) {
    let reports = Rig::new(Engine::Postgres, Way::Native, false);
    let secret = "0123456789abcdef";
    let mut guide = Guide::open(&rig, "analysts", &[("REPORTS", &reports.url), ("MASK_SECRET", secret)]);
    let ids = || reports.numbers("SELECT id FROM orders ORDER BY id");
    guide.follow("Set it up");
    guide.follow("The first load").says("differences: 0");
    let listed = |query: &str| Vec::from_iter(reports.sql(query).into_iter().flatten().flatten()).join(" ");
    let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' ORDER BY tablename COLLATE \"C\"";
    assert_eq!(listed(tables), "customers order_lines orders products");
    assert_eq!(listed("SELECT * FROM customers WHERE id = 1"), format!("1 Corner Café {}", crate::rules::ANNS_HASH));
    assert_eq!(ids(), [1, 3]);
    guide.follow("Try it").says("differences: 0");
    assert_eq!(ids(), [2, 3]);
    let runner = guide.keep_running();
    rig.sql("INSERT INTO orders (id, region) VALUES (8, 'us'), (9, 'eu')");
    until("the insert arrives", || ids() == [2, 3, 9]);
    runner.stop();
}

fn partner_api(rig: Rig) {
    let partner = Partner::start(&rig);
    let (_tokens, token_url) = partner.want_tokens();
    partner.keep_orders(r#"{"2": {"id": 2}}"#);
    let variables = [("PARTNER", partner.url.as_str()), ("TOKEN_URL", &token_url), ("CLIENT_SECRET", "hunter2 +/%")];
    let mut guide = Guide::open(&rig, "partner-api", &variables);
    guide.follow("Set it up").says("All is well.");
    guide.follow("The first load");
    assert_eq!(partner.calls(), ["POST /orders 200", "POST /orders 409", "POST /orders 200"]);
    guide.follow("Try it");
    let mut calls = partner.calls().split_off(3);
    calls.sort();
    assert_eq!(calls, ["DELETE /orders/3 200", "PUT /orders/1 200"]);
    assert_eq!(partner.orders()["1"]["lines"][0]["item"], "jam");
    let runner = guide.keep_running();
    rig.sql("DELETE FROM orders WHERE id = 1; INSERT INTO order_lines VALUES (2, 'cream')");
    until("both arrive", || partner.orders().len() == 1 && partner.orders()["2"]["lines"][0]["item"] == "cream");
    guide.run("rowcall status --strict").exits(0);
    runner.stop();
}

fn cache(rig: Rig) {
    let redis = Broker::new("redis");
    let mut guide = Guide::open(&rig, "cache", &[("REDIS", &redis.url)]);
    guide.follow("Set it up").says("All is well.");
    guide.follow("The first load").says(r#"{"id":1,"name":"tea","price":2.50}"#);
    guide.follow("Try it").says(r#""price":2.75"#);
    assert_eq!(Vec::from_iter(redis.entries().into_keys()), ["product:1", "product:2"]);
    let runner = guide.keep_running();
    rig.sql("UPDATE products SET id = 9 WHERE id = 2");
    until("the entry moves", || Vec::from_iter(redis.entries().into_keys()) == ["product:1", "product:9"]);
    runner.stop();
}

fn nightly_export(rig: Rig) {
    let mut guide = Guide::open(&rig, "nightly-export", &[]);
    guide.follow("Set it up").says("All is well.");
    guide.follow("Try it").says("id,total,note\n1,12.50,\n2,80.00,\"side door\"\n3,3.25,\n").says("the next run is at");
    guide.keep_running().stop();
}

fn orm_migrations(rig: Rig) {
    let mut guide = Guide::open(&rig, "orm-migrations", &[]);
    guide.follow("Set it up").says("All is well.");
    guide.follow("A column is renamed or added").says("\"remark\"").says("\"paid\":true").says("update id=1");
    guide.follow("A migration drops what rowcall installed").says("broken, with a gap");
    guide.follow("Close the gap").says("insert id=2").says("That closes the gap").never_says("with a gap");
}

fn on_call(rig: Rig) {
    let mut guide = Guide::open(&rig, "on-call", &[]);
    guide.run("rowcall init --url \"$SHOP\" --table orders; rowcall install orders").exits(0);
    let script = "#!/bin/sh\n[ -e hang ] && rm hang && sleep 600\n[ -e mended ] || ! grep -q bad || exit 65\n";
    rig.executable("properties/orders.py", script);
    rig.write(
        "properties/quick.properties",
        "ledger.lease-seconds = 3\ntrigger.orders.max-attempts = 1\ntrigger.orders.warn-after = 2",
    );
    let runner = guide.start("rowcall run");
    let until_status = |guide: &Guide, words: &str| until(words, || guide.run("rowcall status").out.contains(words));
    until_status(&guide, "Runners: ");
    guide.follow("Be told");
    runner.signal(nix::sys::signal::Signal::SIGHUP);
    rig.sql("INSERT INTO orders (id, note) VALUES (7, 'bad'), (8, 'bad')");
    until_status(&guide, "2 rows. One of them");
    until("an alert has come", || rig.read("properties/alerts.jsonl").contains("\"parked\""));
    guide.follow("Rows are parked").says("parked, failing since").says("bad-data");
    rig.write("properties/mended", "");
    guide.follow("Send them again, or give one up").says("Discarded the change of 8").says("1 row waits again");
    rig.write("properties/hang", "");
    rig.sql("INSERT INTO orders (id) VALUES (9)");
    until_status(&guide, "running, stalled");
    guide.follow("A script hangs").says("Ended the firing");
    guide.follow("The receiver is down for maintenance").says("paused until").says("Resumed orders");
    until("all is through", || rig.numbers("SELECT COUNT(*) FROM orders WHERE rowcall_status > 0") == [0]);
    runner.stop();
}
