//! A request that all runners read their configuration again, and each one's answer.

use super::Ledger;
use crate::model::Result;

/// The notes are of no trigger.
const OWNER: &str = "";
const REQUEST: &str = "reload";

/// No two share their bytes.
#[derive(Clone, PartialEq)]
pub struct ReloadRequest(Vec<u8>);

fn answer_of(host: &str) -> String {
    format!("reloaded {:016x}", xxhash_rust::xxh3::xxh3_64(host.as_bytes()))
}

impl Ledger {
    pub async fn ask_reload(&self) -> Result<ReloadRequest> {
        let request = ReloadRequest(uuid::Uuid::now_v7().into());
        self.set_note(OWNER, REQUEST, &request.0).await.map(|()| request)
    }

    pub async fn last_reload_request(&self) -> Result<Option<ReloadRequest>> {
        Ok(self.note(OWNER, REQUEST).await?.map(ReloadRequest))
    }

    /// `refusal` says why the runner on `host` keeps its old settings.
    pub async fn answer_reload(&self, host: &str, request: &ReloadRequest, refusal: Option<&str>) -> Result<()> {
        self.set_note(OWNER, &answer_of(host), &[&request.0, refusal.unwrap_or_default().as_bytes()].concat()).await
    }

    pub async fn take_reload_answer(&self, host: &str, request: &ReloadRequest) -> Result<Option<Result<(), String>>> {
        let note = self.note(OWNER, &answer_of(host)).await?.unwrap_or_default();
        let Some(refusal) = note.strip_prefix(request.0.as_slice()) else { return Ok(None) };
        self.remove_note(OWNER, &answer_of(host)).await?;
        Ok(Some(if refusal.is_empty() { Ok(()) } else { Err(String::from_utf8_lossy(refusal).into()) }))
    }
}
