//! Types as a catalog spells them.

/// Those of which a larger size holds all that a smaller does, unchanged.
const GROWING: [&str; 7] = ["character varying", "varchar", "varbinary", "numeric", "decimal", "datetime", "timestamp"];

/// In lower case, and without its size: `timestamp(3) with time zone` is `timestamp with time zone`.
pub fn without_size(declared: &str) -> String {
    let lower = declared.to_lowercase();
    match (lower.split_once('('), lower.rsplit_once(')')) {
        (Some((before, _)), Some((_, after))) => format!("{}{after}", before.trim_end()),
        _ => lower,
    }
}

/// The digits or characters before the point, and those behind it.
pub fn size(declared: &str) -> Option<(i64, i64)> {
    let size = declared.split(['(', ')']).nth(1)?;
    let (all, behind) = size.split_once(',').unwrap_or((size, "0"));
    let behind: i64 = behind.trim().parse().ok()?;
    Some((all.trim().parse::<i64>().ok()? - behind, behind))
}

/// Whether a column of the type `wide` is sure to hold each value of `narrow`, in one kind of database.
pub fn covers(wide: &str, narrow: &str) -> bool {
    let kind = without_size(wide);
    let is_larger = size(wide).zip(size(narrow)).is_some_and(|(wide, narrow)| wide.0 >= narrow.0 && wide.1 >= narrow.1);
    wide == narrow || kind == without_size(narrow) && GROWING.iter().any(|own| kind.starts_with(own)) && is_larger
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_covers_only_a_smaller_one_of_its_own_kind() {
        assert!(covers("numeric(12,4)", "numeric(10,2)") && covers("character varying(9)", "character varying(3)"));
        for (wide, narrow) in
            [("numeric(10,4)", "numeric(10,2)"), ("bit(4)", "bit(3)"), ("decimal(9,2) unsigned", "decimal(8,2)")]
        {
            assert!(!covers(wide, narrow), "{wide}");
        }
    }
}
