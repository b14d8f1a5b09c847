//! Mistakes in the keys of captures and followers.

use super::{following, set};
use crate::rig::Rig;

cases!(sqlite: each_mistake_is_named_with_its_mend, defaults_go_to_whichever_can_use_them);

fn each_mistake_is_named_with_its_mend(rig: Rig) {
    let mistakes = [
        ("", "from = uu", "no trigger with `keep` has this name"),
        ("keep\nscript = script.sh", "", "trigger.u.keep = 3d"),
        ("script = script.sh", "", "only captures; give this to one with `from = u`"),
        ("end-option = always", "", "only captures"),
        ("", "keep-bytes = 1 GiB", "it is for a trigger with `keep`"),
        ("", "keep = 1h", "no journal of its own"),
        ("", "key-columns = id", "gets its changes from u"),
        ("", "table = others", "does not read others, but orders"),
        ("columns = id", "columns = id, item", "`item` is not among the `columns` of u"),
        ("events = insert", "events = delete", "u does not capture `delete`"),
        ("source = queue", "park = true\ndelivery = at-most-once", "may capture a row twice"),
        // The follower is not blamed for its capture's mistake.
        ("keep = soon", "", "trigger.u.keep"),
    ];
    for (capture, settings, words) in mistakes {
        set(&rig, capture, settings);
        let ended = rig.rowcall(&["list-triggers"]).exits(2).says(words);
        assert_eq!(
            ended.log.matches("trigger.t.from").count(),
            usize::from(words.contains("3d") || words.contains("name"))
        );
    }
}

fn defaults_go_to_whichever_can_use_them(rig: Rig) {
    let defaults = ["connection = db", "source = shadow", "script = script.sh", "format = json", "timeout = 9"];
    let defaults = String::from_iter(defaults.map(|line| format!("/defaults.{line}\n")));
    rig.configure(&format!("{}script\n{defaults}", following("table = orders\nkeep = 3d")));
    let listed = rig.rowcall(&["list-triggers", "--json"]).exits(0).json();
    let facts = |place: usize| {
        ["source", "from", "keep", "script", "format"].map(|name| listed[place][name].to_string()).join(" ")
    };
    assert_eq!(facts(0), r#""follower" "u" null "script.sh" "json""#);
    assert_eq!(facts(1), r#""shadow" null 259200 null null"#);
    assert_eq!(listed[0]["events"], serde_json::json!(["insert", "update", "delete"]));
}
