//! The application's connection over ODBC, for a given server.

use std::error::Error;

use odbc_api::{ConnectionOptions, Cursor, ResultSetMetadata};

use super::{Rows, given};

pub struct Connection(odbc_api::Connection<'static>);

impl Connection {
    pub fn open(text: &str) -> Result<Self, Box<dyn Error>> {
        #[expect(unsafe_code, reason = "these tests run one at a time")]
        unsafe {
            // Drivers take their text's encoding from it.
            nix::libc::setlocale(nix::libc::LC_CTYPE, c"C.UTF-8".as_ptr());
        }
        let pair = |(key, name)| {
            given::setting(name).map(|value| format!("{key}={};", odbc_api::escape_attribute_value(&value)))
        };
        let login: String = [("UID", "USER"), ("PWD", "PASSWORD")].into_iter().filter_map(pair).collect();
        // FreeTDS needs it, and the others pass over it.
        let text = format!("ClientCharset=UTF-8;{login}{text}");
        Ok(Self(odbc_api::environment()?.connect_with_connection_string(&text, ConnectionOptions::default())?))
    }

    pub fn sql(&self, sql: &str) -> Result<Rows, Box<dyn Error>> {
        let mut rows = Rows::new();
        match sql {
            "BEGIN" => self.0.set_autocommit(false)?,
            "COMMIT" => self.0.commit().and_then(|()| self.0.set_autocommit(true))?,
            _ => {
                let mut next = self.0.execute(sql, (), None)?;
                while let Some(mut cursor) = next {
                    let width = cursor.num_result_cols()?.cast_unsigned();
                    while width > 0
                        && let Some(mut row) = cursor.next_row()?
                    {
                        let cell = |place| {
                            let mut units = Vec::new();
                            row.get_wide_text(place, &mut units)
                                .map(|is_there| is_there.then(|| String::from_utf16_lossy(&units)))
                        };
                        rows.push((1..=width).map(cell).collect::<Result<_, _>>()?);
                    }
                    next = cursor.more_results()?;
                }
            }
        }
        Ok(rows)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.0.rollback().ok();
    }
}
