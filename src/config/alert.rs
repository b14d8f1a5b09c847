use super::section::{ConfigSection, path_in};
use super::{HttpSettings, PatternPiece, ScriptSettings, Secret};

/// One who is told of trouble.
#[derive(Debug, Clone, PartialEq)]
pub enum AlertChannel {
    Script(ScriptSettings),
    Url(AlertUrl),
}

#[derive(Debug, Clone, PartialEq)]
pub struct AlertUrl {
    pub url: Secret,
    /// As much of it as may be shown.
    pub origin: String,
}

impl AlertUrl {
    pub const HEARTBEAT: &str = "alert.heartbeat-url";

    pub(super) fn read(section: &mut ConfigSection, key: &str) -> Option<Self> {
        section.parse(key, |url| match HttpSettings::url(url) {
            Ok((pattern, _)) if pattern.varies() || pattern.0.contains(&PatternPiece::Table) => {
                Err("an alert's URL takes no values".to_owned())
            }
            Ok((_, origin)) => Ok(Self { url: Secret::new(url), origin }),
            Err(_) if url.contains('@') && key == Self::HEARTBEAT => Err("this URL cannot hold credentials".into()),
            Err(_) if url.contains('@') => {
                Err("this URL cannot hold credentials; to call a URL that needs them, use `alert.script`".into())
            }
            Err(error) => Err(error),
        })
    }
}

impl AlertChannel {
    pub(super) fn read_all(section: &mut ConfigSection) -> Vec<Self> {
        let folder = section.folder;
        let script = section.parse("alert.script", |name| {
            path_in(folder, name)
                .map(|path| Self::Script(ScriptSettings { name: name.into(), path, ..Default::default() }))
        });
        let url = AlertUrl::read(section, "alert.url").map(Self::Url);
        script.into_iter().chain(url).collect()
    }

    pub fn key(&self) -> &'static str {
        match self {
            Self::Script(_) => "alert.script",
            Self::Url(_) => "alert.url",
        }
    }
}
