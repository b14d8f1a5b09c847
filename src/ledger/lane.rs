//! Which lanes the changes that are set aside stand in. A batch looks up only its own.

use std::collections::{HashMap, HashSet};

use diesel::{ExpressionMethods, QueryDsl};
use diesel_async::RunQueryDsl;

use super::Ledger;
use super::link::run;
use super::schema::rowcall_lane::dsl as lanes;
use super::set_aside::{AT_ONCE, FORMAT};
use crate::model::{Lane, Result};

pub(super) fn text(lane: Lane) -> String {
    format!("{:032x}", lane.0)
}

fn parsed((lane, serial): (String, i64)) -> Option<(Lane, i64)> {
    Some((Lane(u128::from_str_radix(&lane, 16).ok()?), serial))
}

impl Ledger {
    /// The serial number of the first change in each of `wanted` that has any.
    pub async fn lane_heads(&self, trigger: &str, wanted: &HashSet<Lane>) -> Result<HashMap<Lane, i64>> {
        let Some(mut link) = self.link_from_format(FORMAT).await? else { return Ok(HashMap::new()) };
        let own = lanes::rowcall_lane.filter(lanes::trigger_name.eq(trigger));
        if wanted.len() > AT_ONCE {
            // Mostly so few changes are set aside that reading them costs less than looking each lane up.
            let few = own.select((lanes::lane, lanes::serial)).order(lanes::serial.desc()).limit(AT_ONCE as i64);
            let few: Vec<(String, i64)> = run!(link, |c| few.load(c))?;
            if few.len() < AT_ONCE {
                return Ok(few.into_iter().filter_map(parsed).filter(|(lane, _)| wanted.contains(lane)).collect());
            }
        }
        let mut heads = HashMap::new();
        for wanted in Vec::from_iter(wanted.iter().copied().map(text)).chunks(AT_ONCE) {
            let groups = own.filter(lanes::lane.eq_any(wanted)).group_by(lanes::lane);
            let firsts = groups.select((lanes::lane, diesel::dsl::min(lanes::serial)));
            let firsts: Vec<(String, Option<i64>)> = run!(link, |c| firsts.load(c))?;
            heads.extend(firsts.into_iter().filter_map(|(lane, first)| parsed((lane, first?))));
        }
        Ok(heads)
    }

    /// Each change in `wanted` whose serial number is at most `through`.
    pub async fn lane_members(&self, trigger: &str, wanted: &HashSet<Lane>, through: i64) -> Result<Vec<(Lane, i64)>> {
        let (mut link, mut members) = (self.link().await?, Vec::new());
        let own = lanes::rowcall_lane.filter(lanes::trigger_name.eq(trigger));
        // The sum keeps the planner on the index by lane.
        let earlier = own.filter((lanes::serial + 0).le(through)).select((lanes::lane, lanes::serial));
        for wanted in Vec::from_iter(wanted.iter().copied().map(text)).chunks(AT_ONCE) {
            let found: Vec<(String, i64)> = run!(link, |c| earlier.filter(lanes::lane.eq_any(wanted)).load(c))?;
            members.extend(found.into_iter().filter_map(parsed));
        }
        Ok(members)
    }
}
