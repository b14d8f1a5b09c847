//! The `named`, `field` and `json` formats, `inline-limit`, and the payload's schema.

use std::process::Command;

use crate::rig::{Rig, repository};

cases!(native_with_tools: each_format_carries_awkward_names_and_values_and_fits_its_schema);
cases!(sqlite: a_long_value_goes_to_a_private_file_that_lasts_for_the_firing);

fn each_format_carries_awkward_names_and_values_and_fits_its_schema(rig: Rig) {
    let quoted = |sql: &str| sql.replace('"', rig.by_engine("\"", "\"", "`"));
    let bytes = rig.by_engine("BLOB", "BYTEA", "BLOB");
    rig.sql(&quoted(&format!("CREATE TABLE orders (id INTEGER PRIMARY KEY, \"2nd price\" DECIMAL(9,2), \"xml:x\" VARCHAR(9), \"a<&\" {bytes})")));
    rig.configure("source = shadow\ntable = orders\nevents = insert, update");
    rig.rowcall(&["install", "t"]).exits(0);
    rig.sql(&format!(
        "INSERT INTO orders VALUES (1, 1.25, '<\"é', {})",
        rig.by_engine("x'00ff'", "'\\x00ff'", "x'00ff'")
    ));
    rig.sql(&quoted("UPDATE orders SET \"2nd price\" = NULL"));
    let payload = |format: &str| {
        rig.configure(&format!("source = shadow\ntable = orders\nevents = insert, update\nformat = {format}"));
        let (payload, schema) =
            (rig.rowcall(&["preview", "t"]).exits(0).out, rig.rowcall(&["preview", "t", "--schema"]).exits(0).out);
        assert!(fits(&rig, &payload, &schema), "{payload}{schema}");
        assert!(!fits(&rig, &payload.replacen("insert", "upsert", 1), &schema));
        payload
    };
    payload("table");
    assert!(payload("named").contains("<column name=\"a&lt;&amp;\" encoding=\"base64\">AP8=</column>"));

    let field = payload("field");
    let document = roxmltree::Document::parse(&field).unwrap();
    let row = document.root_element().first_element_child().unwrap();
    let cells: Vec<_> = row
        .children()
        .filter(|node| node.is_element())
        .map(|cell| (cell.tag_name().name(), cell.text().unwrap()))
        .collect();
    assert_eq!(
        cells,
        [
            ("id", "1"),
            ("_x0032_nd_x0020_price", "1.25"),
            ("_x0078_ml_x003A_x", "<\"é"),
            ("a_x003C__x0026_", "base64(AP8=)")
        ]
    );
    assert_eq!((document.root_element().tag_name().name(), row.attribute("row")), ("t", Some("1")));
    assert!(field.contains("<id type=\"4\">") && field.contains("<_x0078_ml_x003A_x type=\"12\">"));

    let json: serde_json::Value = serde_json::from_str(&payload("json")).unwrap();
    let first = serde_json::json!({ "id": 1, "2nd price": 1.25, "xml:x": "<\"é", "a<&": { "base64": "AP8=" } });
    assert_eq!((&json[0]["row"], &json[1]["old"], &json[1]["event"]), (&first, &first, &"update".into()));
}

pub fn fits(rig: &Rig, payload: &str, schema: &str) -> bool {
    rig.write("payload", payload);
    rig.write("schema", schema);
    let status = Command::new("/usr/bin/python3")
        .arg(repository("tests/peers/validate.py"))
        .args(["schema", "payload"])
        .current_dir(rig.path(""))
        .status();
    let code = status.unwrap().code();
    assert!(matches!(code, Some(0 | 3)), "the validator failed");
    code == Some(0)
}

fn a_long_value_goes_to_a_private_file_that_lasts_for_the_firing(rig: Rig) {
    rig.orders(&[1, 1]);
    rig.sql("UPDATE orders SET item = 'a <long> value' WHERE id = 2");
    rig.trigger("inline-limit = 5");
    rig.script(r#"file=$(sed -n 's/.*file="\(.*\)".*/\1/p' "$in"); echo "$file" > path; cp "$file" value; stat -c %a "${file%/*}" > mode"#);
    rig.once().exits(0);
    assert_eq!((rig.read("value").as_str(), rig.read("mode").trim()), ("a <long> value", "700"));
    assert!(rig.firings()[0].payload.contains("<column>tea</column>"));
    assert!(!std::path::Path::new(rig.read("path").trim()).parent().unwrap().exists());
}
