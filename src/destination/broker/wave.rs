//! Messages that may be unconfirmed together. No two share a lane, so whichever of them fail, none has passed another.

use std::collections::HashSet;
use std::sync::Arc;

use super::{Message, Verdict, topic};
use crate::config::Protocol;
use crate::destination::payload::{Contents, Size};
use crate::destination::route::Route;
use crate::model::{Change, Error, Fault, Places, Refused, Result};

const MAX_MESSAGES: usize = 4000;
const MAX_BYTES: u64 = 4 << 20;
/// A larger header would cost the connection on some brokers.
const MAX_KEY_BYTES: usize = 16 << 10;

pub struct Wave {
    pub messages: Vec<Message>,
    pub size: Size,
    pub has_one_topic: bool,
    /// For each change, why it has no message.
    mistakes: Vec<Option<String>>,
}

impl Wave {
    /// Of the first of `places`, which it takes out. Each of the forms has its route.
    pub fn take(places: &mut Places, contents: &Contents, routes: &[Route], protocol: &Protocol) -> Result<Self> {
        let tables = Vec::from_iter(contents.forms.iter().map(|form| Arc::<str>::from(form.table_name())));
        let message = |place: usize, change: &Change| {
            let (topic, key) = (
                routes[change.table].of(change)?,
                contents.form_of(change).layout.own_key(&change.item.key).to_string(),
            );
            topic::check(protocol, &topic).map_err(|why| Error::rejected(format!("its topic {why}")))?;
            if key.len() > MAX_KEY_BYTES {
                return Err(Error::rejected(format!("its key is longer than {} KiB", MAX_KEY_BYTES >> 10)));
            }
            let (id, event) = (contents.id_of(place, change), change.item.event.name());
            Ok(Message {
                topic,
                id,
                key,
                event,
                table: tables[change.table].clone(),
                body: contents.body(place)?.into(),
            })
        };
        let (mut messages, mut mistakes, mut bytes, mut lanes) = (Vec::new(), Vec::new(), 0, HashSet::new());
        contents.spool.replay(places, |place, change| {
            if !contents.spool.lanes_of(change).into_iter().all(|lane| lanes.insert(lane)) && !mistakes.is_empty() {
                return Ok(false);
            }
            match message(place, change) {
                Ok(message) => {
                    bytes += message.body.len() as u64;
                    messages.push(message);
                    mistakes.push(None);
                }
                Err(error) if error.fault == Fault::Rejected => mistakes.push(Some(error.to_string())),
                Err(error) => return Err(error),
            }
            Ok(mistakes.len() < MAX_MESSAGES && bytes < MAX_BYTES)
        })?;
        let size = Size { rows: places.take(mistakes.len()).len(), bytes };
        Ok(Self {
            messages,
            size,
            has_one_topic: routes.iter().all(|route| route.fixed().is_some() && route.fixed() == routes[0].fixed()),
            mistakes,
        })
    }

    /// `verdicts` are those of its messages.
    pub fn refused(self, verdicts: Vec<Verdict>) -> Vec<Refused> {
        let mut verdicts = verdicts.into_iter();
        let refusal = |(row, mistake): (usize, Option<String>)| match mistake
            .map(Verdict::Rejected)
            .or_else(|| verdicts.next())
            .expect("a verdict for each message")
        {
            Verdict::Taken => None,
            Verdict::Later(error) => Some(Refused { row, error: Some(error), later: true }),
            Verdict::Rejected(error) => Some(Refused { row, error: Some(error), later: false }),
        };
        (1..).zip(self.mistakes).filter_map(refusal).collect()
    }
}
