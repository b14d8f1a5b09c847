//! A row that a person names by its key, as the database's own client prints that.
//!
//! The history and the listings have keys as text. So the typed text is read by the types of the key's columns, and
//! brought to the spelling that they have there.

mod key_type;
mod shape;

pub use shape::KeyShape;

use key_type::KeyType;

use super::{Source, SourceContext};
use crate::db::sql;
use crate::ledger::KeyFragment;
use crate::model::{Key, OrderingKey, Value};

/// One way to read the typed text, as a key of one table.
#[derive(Clone, PartialEq)]
struct KeyReading {
    /// What its keys begin with, among several tables.
    label: Option<String>,
    parts: Vec<(KeyType, String)>,
}

/// A typed key, for one trigger. It may stand for a row of each of its tables.
#[derive(Clone)]
pub struct NamedRow {
    typed: String,
    shapes: Vec<KeyShape>,
    /// The last takes the text as it is.
    readings: Vec<KeyReading>,
}

/// The values that a typed key stands for, in the table that `label` names.
pub struct TypedKey<'a> {
    pub label: Option<&'a String>,
    pub key: Key,
    /// As [`NamedRow::recognise`] spells it.
    pub shown: String,
}

impl TypedKey<'_> {
    /// A change that takes the row to another key stands in this one too.
    pub fn ordering_key(&self) -> OrderingKey {
        let label = self.label.map(Value::text);
        OrderingKey::of_key(&Key(label.into_iter().chain(self.key.0.iter().cloned()).collect()))
    }
}

impl KeyReading {
    fn of(shape: &KeyShape, texts: &[String]) -> Vec<Self> {
        let label = shape.is_labelled.then(|| shape.table.clone());
        let mut readings = vec![Self { label, parts: Vec::new() }];
        for (column, text) in shape.columns.iter().zip(texts) {
            let spellings = column.kind.spellings(text);
            let longer = |reading: &Self, spelling: &String| {
                let mut longer = reading.clone();
                longer.parts.push((column.kind, spelling.clone()));
                longer
            };
            readings = readings.iter().flat_map(|own| spellings.iter().map(|spelling| longer(own, spelling))).collect();
        }
        readings
    }

    fn has_several_parts(&self) -> bool {
        self.label.is_some() || self.parts.len() > 1
    }

    /// Its first `count` parts as a listing shows them, without the label.
    fn shown_parts(&self, count: usize) -> String {
        let shown = |(_, text): &(KeyType, String)| {
            if self.has_several_parts() { Key::quoted(text).into() } else { text.clone() }
        };
        Vec::from_iter(self.parts[..count].iter().map(shown)).join(",")
    }

    fn shown(&self) -> String {
        let label = self.label.as_ref().map(|label| format!("{},", Key::quoted(label)));
        label.unwrap_or_default() + &self.shown_parts(self.parts.len())
    }

    fn is(&self, listed: &str) -> bool {
        let labels = usize::from(self.label.is_some());
        let Some(texts) = Key::split(listed, labels + self.parts.len()) else { return false };
        self.label.as_ref().is_none_or(|label| *label == texts[0])
            && self.parts.iter().zip(&texts[labels..]).all(|((kind, wanted), text)| kind.are_equal(wanted, text))
    }

    /// A key that it `is` has one of these.
    fn fragments(&self) -> impl Iterator<Item = KeyFragment> {
        let lead = if self.label.is_some() { "," } else { "" };
        let fragment = move |text: &str, is_at_end| KeyFragment {
            text: format!("{lead}{text}"),
            is_at_start: lead.is_empty(),
            is_at_end,
        };
        let padded = (1..).zip(&self.parts).filter_map(move |(count, (kind, text))| {
            let shown = self.shown_parts(count);
            // Padding stands within the quotes.
            let is_quoted = self.has_several_parts() && Key::quoted(text) != *text;
            Some(fragment(
                &format!("{}{}", &shown[..shown.len() - usize::from(is_quoted)], kind.first_padding(text)?),
                false,
            ))
        });
        padded.chain([fragment(&self.shown_parts(self.parts.len()), true)])
    }
}

impl NamedRow {
    /// It asks the catalog for the key's columns, and goes by the ledger's note of them if there is no answer.
    pub async fn in_source(source: &dyn Source, typed: &str) -> Self {
        let mut shapes = KeyShape::in_catalog(source).await;
        let SourceContext { trigger, ledger, .. } = source.context();
        for noted in KeyShape::noted(ledger, &trigger.name).await.unwrap_or_default() {
            if !shapes.contains(&noted) {
                shapes.push(noted);
            }
        }
        Self::with_shapes(source.context(), shapes, typed).await
    }

    pub async fn with_shapes(context: &SourceContext, shapes: Vec<KeyShape>, typed: &str) -> Self {
        let mut readings = Vec::new();
        for shape in &shapes {
            for mut texts in shape.parts_of(typed, context.trigger.followed().is_some()) {
                for (_, text) in shape.columns.iter().zip(&mut texts).filter(|(own, _)| own.kind == KeyType::ServerTime)
                {
                    *text = in_utc(context, text).await.unwrap_or_else(|| text.clone());
                }
                readings.extend(KeyReading::of(shape, &texts));
            }
        }
        readings.extend(Self::as_typed(typed).readings);
        Self { typed: typed.into(), shapes, readings }
    }

    /// For a trigger of which only the name is known.
    pub fn as_typed(typed: &str) -> Self {
        let reading = KeyReading { label: None, parts: vec![(KeyType::Text, typed.into())] };
        Self { typed: typed.into(), shapes: Vec::new(), readings: vec![reading] }
    }

    pub fn shapes(&self) -> &[KeyShape] {
        &self.shapes
    }

    /// False if the text is no key of any table that is known.
    pub fn fits(&self) -> bool {
        self.readings.len() > 1 || self.shapes.is_empty()
    }

    /// Whether a rule hashes the key, and the text is too short to be the hash.
    pub fn lacks_hash(&self) -> bool {
        self.shapes.first().is_some_and(|now| now.is_hashed() && !now.is_labelled) && self.typed.len() < 64
    }

    /// The key as it was understood.
    pub fn shown(&self) -> String {
        let first = &self.readings[0];
        let is_of_one_table = self.readings[..self.readings.len() - 1].iter().all(|own| own.label == first.label);
        if is_of_one_table { first.shown() } else { self.typed.clone() }
    }

    /// If a key from a listing is that row's: one spelling for all the ways in which it can be listed.
    pub fn recognise(&self, listed: &str) -> Option<String> {
        self.readings.iter().find(|reading| reading.is(listed)).map(KeyReading::shown)
    }

    pub fn is(&self, key: &Key) -> bool {
        self.recognise(&key.to_string()).is_some()
    }

    /// Whether another row's key differs from it only in spaces, quotes or letter case.
    pub fn resembles(&self, listed: &str) -> bool {
        let bare = |text: &str| text.replace(Self::is_decoration, "").to_lowercase();
        let wanted = bare(&self.typed);
        let listed = bare(listed);
        let has_labels = self.shapes.iter().any(|shape| shape.is_labelled);
        listed == wanted || has_labels && listed.split_once(',').is_some_and(|(_, own)| own == wanted)
    }

    fn is_decoration(letter: char) -> bool {
        letter.is_whitespace() || letter == '"' || letter == '\''
    }

    /// A key that it recognises has one of these.
    pub fn fragments(&self) -> impl Iterator<Item = KeyFragment> {
        self.readings.iter().flat_map(KeyReading::fragments)
    }

    /// Most keys that resemble `typed` have one of these.
    pub fn fragments_of_similar(typed: &str) -> Vec<KeyFragment> {
        let words = typed.split(|letter| Self::is_decoration(letter) || letter == ',');
        let Some(word) = words.max_by_key(|word| word.len()).filter(|word| !word.is_empty()) else { return Vec::new() };
        let fragment = |text| KeyFragment { text, is_at_start: false, is_at_end: false };
        [word.into(), word.to_lowercase(), word.to_uppercase()].map(fragment).into()
    }

    /// The readings whose values can be told, which those of a hash cannot.
    pub fn typed_keys(&self) -> Vec<TypedKey<'_>> {
        let typed = self.readings[..self.readings.len() - 1].iter().filter_map(|reading| {
            let values = reading.parts.iter().map(|(kind, text)| kind.value(text)).collect::<Option<_>>()?;
            Some(TypedKey { label: reading.label.as_ref(), key: Key(values), shown: reading.shown() })
        });
        typed.collect()
    }

    /// What the row's table knows it by. None if that cannot be told, as of a hash.
    pub fn keys_in_table(&self) -> Option<Vec<Key>> {
        let width = self.shapes.first()?.columns.len();
        let typed = self.readings[..self.readings.len() - 1].iter().filter(|reading| reading.parts.len() == width);
        let values = |reading: &KeyReading| reading.parts.iter().map(|(kind, text)| kind.value(text)).collect();
        typed.map(|reading| Option::map(values(reading), Key)).collect()
    }
}

/// MySQL's client prints a TIMESTAMP in the server's zone, and leaves that unsaid.
async fn in_utc(context: &SourceContext, text: &str) -> Option<String> {
    let local: jiff::civil::DateTime = text.trim().parse().ok().filter(|_| !key_type::has_offset(text))?;
    let asking = async {
        let query = sql!("SELECT CONCAT(CONVERT_TZ(", Value::text(local.to_string()), ", @@time_zone, '+00:00'))");
        context.database.session().await?.value(query).await
    };
    let utc = crate::db::pool::within(shape::PATIENCE, Box::pin(asking)).await.ok()?;
    Some(utc.to_text().into_owned()).filter(|utc| !utc.is_empty())
}

#[cfg(test)]
mod tests {
    use super::shape::KeyColumnShape;
    use super::*;

    fn named(kinds: &[KeyType], label: Option<&str>, typed: &str) -> NamedRow {
        let columns = kinds.iter().map(|kind| KeyColumnShape { name: "c".into(), kind: *kind }).collect();
        let shape = KeyShape { table: label.unwrap_or("t").into(), is_labelled: label.is_some(), columns };
        let texts = shape.parts_of(typed, false);
        let mut readings = Vec::from_iter(texts.iter().flat_map(|texts| KeyReading::of(&shape, texts)));
        readings.extend(NamedRow::as_typed(typed).readings);
        NamedRow { typed: typed.into(), shapes: vec![shape], readings }
    }

    /// As the history does it, which only looks at keys that have a fragment.
    fn finds(row: &NamedRow, listed: &str) -> bool {
        let has = |fragment: KeyFragment| {
            let [start, end] =
                [fragment.is_at_start, fragment.is_at_end].map(|is_there| if is_there { "|" } else { "" });
            format!("|{listed}|").contains(&format!("{start}{}{end}", fragment.text))
        };
        row.fragments().any(has) && row.recognise(listed).is_some()
    }

    #[test]
    fn a_key_is_found_however_its_type_spells_it_and_no_twin_is() {
        use KeyType::*;
        let uuid = "0b7e4c1a-5d2f-4c8e-9a71-6f1c7c3e9b1a";
        let cases: [(&[KeyType], &str, &str, &str); 15] = [
            (&[Text], "abc", "abc", "abc "),
            (&[Text], "007", "007", "7"),
            (&[Integer], " 0042 ", "42", "420"),
            (&[Number], "4711", "4711.00", "4711.01"),
            (&[Number], "4711.500", "4711.50", "4711.55"),
            (&[Float], "1e+20", "1e20", "1e21"),
            (&[Boolean, Integer], "t,1", "true,1", "false,1"),
            (&[Uuid], &uuid.to_uppercase(), uuid, &uuid.replace('a', "b")),
            (&[Bytes], "\\x0102", "AQI=", "AQIA"),
            (&[LocalTime], "2024-03-01 09:30:00.250000", "2024-03-01T09:30:00.25", "2024-03-01T09:30:00.025"),
            (&[Instant], "2024-03-01 18:30:00+09", "2024-03-01T09:30:00Z", "2024-03-01T18:30:00Z"),
            (&[Integer, Text], "7,PIPE-12\"", "7,\"PIPE-12\"\"\"", "7,PIPE-12"),
            (&[Integer, Text], "7,\"a\"", "7,\"\"\"a\"\"\"", "7,a"),
            (&[PaddedText, Number], "\"a,b\",1", "\"a,b  \",1.0", "\" a,b\",1.0"),
            (&[Integer, PaddedText], "1,x\"", "1,\"x\"\"  \"", "1,x"),
        ];
        for (kinds, typed, listed, twin) in cases {
            let row = named(kinds, None, typed);
            assert!(finds(&row, listed) && !finds(&row, twin), "{typed}");
            assert!(finds(&named(kinds, None, listed), listed), "{listed}");
        }
    }

    #[test]
    fn among_several_tables_the_name_may_be_short_or_left_out() {
        let finds_it = |typed| finds(&named(&[KeyType::Integer], Some("public.orders"), typed), "public.orders,7");
        assert_eq!(["public.orders,7", "Orders,7", "7", "old.orders,7"].map(finds_it), [true, true, true, false]);
        assert!(!finds(&named(&[KeyType::Integer], Some("public.orders"), "7"), "public.lines,7"));
    }
}
