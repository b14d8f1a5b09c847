use std::net::{SocketAddr, ToSocketAddrs};

use super::secret::Secret;
use super::section::ConfigSection;

#[derive(Debug, Clone, PartialEq)]
pub struct WebSettings {
    pub listen: SocketAddr,
    pub token: Option<Secret>,
    /// The names that it may be reached by, beside `localhost` and any address.
    pub hosts: Vec<String>,
}

impl WebSettings {
    pub(super) fn read(section: &mut ConfigSection) -> Option<Self> {
        let listen = section.shown("web.listen", |text| {
            text.to_socket_addrs()
                .ok()
                .and_then(Iterator::min)
                .ok_or("give an address and a port, such as 127.0.0.1:8686")
        });
        let token = section.value::<String>("web.token").map(Secret::new);
        let hosts = section.value::<String>("web.hosts").unwrap_or_default();
        for key in ["web.token", "web.hosts"].into_iter().filter(|key| section.has(key) && !section.has("web.listen")) {
            section.reject(key, "does nothing without `web.listen`; add that, or remove the line");
        }
        if listen.is_some_and(|listen| !listen.ip().is_loopback()) && !section.has("web.token") {
            section.reject(
                "web.listen",
                "this address is not loopback, so anyone who can reach it could pause triggers and read row keys; add `web.token = ${ROWCALL_TOKEN}`",
            );
        }
        Some(Self {
            listen: listen?,
            token,
            hosts: hosts.split(',').map(|host| host.trim().to_lowercase()).filter(|host| !host.is_empty()).collect(),
        })
    }
}
