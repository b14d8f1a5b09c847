//! Writes one parcel into the copies of its tables, in one transaction.

use std::collections::HashSet;

use super::{Found, TableCopy, columns, vacated};
use crate::db::Session;
use crate::db::mirror::{self, Writer};
use crate::destination::Parcel;
use crate::model::{Doing, Event, Key, Result, Row};
use crate::spool::Spool;

/// So many changes are taken from the spool at a time, or so many bytes.
const PART: (usize, u64) = (1000, 1 << 20);

enum Write {
    /// With the key that the row had before.
    Put(Row, Option<Key>),
    Delete(Key),
    Truncate,
}

struct Target<'a> {
    writer: Writer<'a>,
    origins: Vec<columns::Origin>,
    taken_again: HashSet<Key>,
    doing: String,
}

impl Target<'_> {
    async fn write(&mut self, session: &mut Session, write: Write) -> Result<()> {
        let written = match write {
            Write::Put(row, former) => self.writer.put(session, row, former).await,
            Write::Delete(key) => self.writer.delete(session, key).await,
            Write::Truncate => self.writer.truncate(session).await,
        };
        written.doing(|| self.doing.clone())
    }

    async fn flush(&mut self, session: &mut Session) -> Result<()> {
        self.writer.flush(session).await.doing(|| self.doing.clone())
    }
}

impl TableCopy {
    /// All but the commit. Also returns about how many bytes that was.
    pub(super) async fn write(&self, parcel: &Parcel<'_>) -> Result<(Session, u64)> {
        let (forms, mut found) = (&parcel.contents.forms, Vec::<(Found, HashSet<Key>)>::new());
        for (place, form) in forms.iter().enumerate() {
            found
                .push((self.ready(form).await.doing(|| self.doing(form))?, vacated::taken_again(parcel, place).await?));
        }
        let mut session = self.database.session().await?;
        let mut keeps_order = false;
        for (found, _) in found.iter().filter(|_| forms.len() > 1) {
            keeps_order = keeps_order || !session.parents(&found.table).await?.is_empty();
        }
        let largest_row = mirror::begin(&mut session, found[0].0.mirror).await?;
        let mut targets = Vec::new();
        for ((found, taken_again), form) in found.iter().zip(forms) {
            let origins = found.writable().iter().map(|(place, _)| found.columns.origins[*place]).collect();
            let writer = Writer::new(found.mirror, &found.table, &found.pairs(), found.columns.key.len(), largest_row);
            targets.push(Target { writer, origins, taken_again: taken_again.clone(), doing: self.doing(form) });
        }
        let written = write_all(&mut session, &mut targets, parcel, keeps_order).await;
        if written.is_err() {
            // Keeps the connection, as the search for the bad row goes on.
            session.rollback().await.ok();
        }
        written.map(|bytes| (session, bytes))
    }
}

/// Unless it `keeps_order` for the sake of foreign keys, each table's changes are gathered apart.
async fn write_all(
    session: &mut Session,
    targets: &mut [Target<'_>],
    parcel: &Parcel<'_>,
    keeps_order: bool,
) -> Result<u64> {
    let (contents, mut left, mut bytes, mut last) = (parcel.contents, parcel.places.clone(), 0, 0);
    while !left.is_empty() {
        let (mut part, before, mut count) = (Vec::new(), bytes, 0);
        contents.spool.replay(&left, |_, change| {
            let (target, layout) = (&targets[change.table], &contents.form_of(change).layout);
            let vacated =
                vacated::by(change).map(|key| layout.own_key(key)).filter(|key| !target.taken_again.contains(key));
            let write = match change.item.event {
                Event::Truncate => Some(Write::Truncate),
                Event::Delete => vacated.map(Write::Delete),
                Event::Insert | Event::Update => {
                    Some(Write::Put(columns::row(&target.origins, contents, change)?, vacated))
                }
            };
            part.extend(write.map(|write| (change.table, write)));
            (bytes, count) = (bytes + Spool::size_of(change), count + 1);
            Ok(count < PART.0 && bytes - before < PART.1)
        })?;
        left.take(count);
        for (table, write) in part {
            if keeps_order && table != last {
                targets[std::mem::replace(&mut last, table)].flush(session).await?;
            }
            targets[table].write(session, write).await?;
        }
    }
    for target in targets {
        target.flush(session).await?;
    }
    Ok(bytes)
}
