//! Who gets a trigger's payload.

use std::path::PathBuf;
use std::time::Duration;

use url::Url;

use super::secret::Secret;
use super::section::{Section, path_in};

#[derive(Debug, Clone, PartialEq)]
pub enum DestinationSettings {
    Script(ScriptSettings),
    Http(HttpSettings),
}

impl DestinationSettings {
    pub(super) fn read(section: &mut Section) -> Option<Self> {
        if section.has("http.url") {
            HttpSettings::read(section).map(Self::Http)
        } else {
            ScriptSettings::read(section).map(Self::Script)
        }
    }

    /// A script ends by itself. One that stays up, or an endpoint, could stay silent for ever.
    pub(super) fn default_timeout(&self) -> Option<Duration> {
        match self {
            Self::Script(script) => script.is_worker.then_some(Duration::from_secs(300)),
            Self::Http(_) => Some(Duration::from_secs(60)),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct ScriptSettings {
    /// As written: a path, or a bare name that may also be on `PATH`.
    pub name: String,
    pub path: PathBuf,
    pub args: Vec<String>,
    /// With the names of their variables, as the values may be secrets.
    pub shown_args: Vec<String>,
    pub env: Vec<(String, String)>,
    pub run_as: Option<String>,
    pub is_worker: bool,
}

impl ScriptSettings {
    fn read(section: &mut Section) -> Option<Self> {
        let folder = section.folder;
        let script = section
            .require("script", "export-orders.py")
            .parse("script", |name| path_in(folder, name).map(|path| (name.to_owned(), path)));
        let args = section.parse("args", |text| {
            shell_words::split(text)
                .map_err(|error| format!("{error}; arguments are split as a shell would split them"))
        });
        let env = section.family("env.");
        for (name, value) in &env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                section.reject(&format!("env.{name}"), "a variable needs a name without `=`, and cannot hold a NUL");
            } else if name.starts_with("ROWCALL_") {
                section
                    .reject(&format!("env.{name}"), "rowcall sets the ROWCALL_ variables itself; choose another name");
            }
        }
        let run_as = section.value("run-as");
        let is_worker = section.flag("worker").unwrap_or(false);
        let (name, path) = script?;
        let args = args.unwrap_or_default();
        let written = section.as_written("args").map(|text| shell_words::split(&text).unwrap_or(vec![text]));
        Some(Self { name, path, shown_args: written.unwrap_or(args.clone()), args, env, run_as, is_worker })
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct HttpSettings {
    /// Its path and its query may be what grants access.
    pub url: Secret,
    /// The scheme, the host and the port.
    pub origin: String,
    pub headers: Vec<(String, Secret)>,
    pub ca_file: Option<PathBuf>,
    /// The region and the service to sign for.
    pub aws: Option<(String, String)>,
    /// Whether a 2xx answer names the rows that it refuses.
    pub has_report: bool,
}

impl HttpSettings {
    fn read(section: &mut Section) -> Option<Self> {
        let url = section.parse("http.url", |text| match Url::parse(text) {
            Ok(url) if !url.username().is_empty() || url.password().is_some() => {
                Err("give credentials in `http.header.Authorization`, from the environment".to_owned())
            }
            Ok(url) if ["http", "https"].contains(&url.scheme()) => Ok(url),
            Ok(_) | Err(url::ParseError::RelativeUrlWithoutBase) => {
                Err("the URL must start with http:// or https://".into())
            }
            Err(error) => Err(format!("the URL cannot be read: {error}")),
        });
        let headers = section.family("http.header.");
        for (name, value) in &headers {
            let key = format!("http.header.{name}");
            if name.parse::<http::HeaderName>().is_err() || value.parse::<http::HeaderValue>().is_err() {
                section.reject(&key, "a header needs a plain name, and a value on one line");
            } else if name.starts_with("rowcall-")
                || ["content-length", "transfer-encoding", "idempotency-key"].contains(&name.as_str())
            {
                section.reject(&key, "rowcall sets this header itself; remove the line");
            }
        }
        let (ca_file, region) = (section.path("http.ca-file"), section.value::<String>("http.aws-region"));
        let service = region.as_ref().and_then(|_| section.value("http.aws-service"));
        let has_report = section.flag("http.report").unwrap_or(false);
        let url = url?;
        let by_host =
            if url.host_str().is_some_and(|host| host.contains(".execute-api.")) { "execute-api" } else { "lambda" };
        Some(Self {
            origin: url.origin().ascii_serialization(),
            url: Secret::new(url),
            headers: headers.into_iter().map(|(name, value)| (name, Secret::new(value))).collect(),
            ca_file,
            has_report,
            aws: region.map(|region| (region, service.unwrap_or(by_host.into()))),
        })
    }
}
