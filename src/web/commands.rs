//! The commands that have a button. Where advice names one for the trigger at hand, the page shows that button instead.

use maud::{Markup, html};

use super::parts;
use crate::config::Trigger;

#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Fire,
    Interrupt,
    Requeue,
    Backfill,
    Verify,
    Repair,
    Dismiss,
}

impl Command {
    const ALL: [Self; 7] =
        [Self::Fire, Self::Interrupt, Self::Requeue, Self::Backfill, Self::Verify, Self::Repair, Self::Dismiss];

    /// The last part of its route, and its label.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Fire => ("fire", "Fire now"),
            Self::Interrupt => ("interrupt", "Interrupt"),
            Self::Requeue => ("requeue", "Requeue all"),
            Self::Backfill => ("backfill", "Backfill"),
            Self::Verify => ("verify", "Verify"),
            Self::Repair => ("repair", "Verify and repair"),
            Self::Dismiss => ("dismiss", "Dismiss gaps"),
        }
    }

    fn as_typed(self, trigger: &str) -> String {
        match self {
            Self::Repair => format!("rowcall verify {trigger} --repair"),
            _ => format!("rowcall {} {trigger}", self.names().0),
        }
    }

    pub fn is_for(self, trigger: &Trigger) -> bool {
        let has_rows = trigger.status().is_some() || trigger.takes_backfill_requests();
        trigger.enabled && (self != Self::Backfill || has_rows && trigger.journal().is_none())
    }

    fn question(self, trigger: &Trigger) -> Option<String> {
        let name = &trigger.name;
        match self {
            Self::Fire | Self::Requeue | Self::Verify => None,
            Self::Interrupt => {
                Some(format!("End the firings of {name}? Their rows {}.", trigger.fate_of_interrupted_rows()))
            }
            Self::Backfill => Some(format!("Send every row of {} to {}?", trigger.table_name(), trigger.receiver())),
            Self::Repair => {
                Some("Make the copy equal to its source? Rows that the source lacks are deleted, however many.".into())
            }
            Self::Dismiss => Some(format!("Close the gaps of {name}? Changes that they have missed are not sent.")),
        }
    }

    /// `place` tells its ID from that of the same button elsewhere on the page.
    pub fn button(self, trigger: &Trigger, place: &str) -> Markup {
        let (action, label) = self.names();
        html! {
            button id={ (place) (action) "-" (trigger.name) } formaction={ (parts::path_of(&trigger.name)) "/" (action) }
                title=(self.as_typed(&trigger.name)) data-confirm=[self.question(trigger)] { (label) }
        }
    }
}

/// Like `parts::prose`, for rowcall's own words. It must stand within a form.
pub fn advice(text: &str, trigger: &Trigger, place: &str) -> Markup {
    let name = &trigger.name;
    let command_for =
        |code: &str| Command::ALL.into_iter().find(|own| own.as_typed(name) == code && own.is_for(trigger));
    parts::prose_with(text, |code| match command_for(code) {
        Some(command) => command.button(trigger, place),
        None if code == format!("rowcall discard {name} --key KEY") => {
            html! { a href={ (parts::path_of(name)) "#failing" } { "Discard" } }
        }
        None => html! { code { (code) } },
    })
}
