//! PgBouncer, in front of a rig's server.

use std::process::Command;

use super::{App, Rig, Running, free_port, until};

impl Rig {
    /// With the database's URL through it. Where sessions are shared, there are only three.
    pub fn pgbouncer(&self, mode: &str) -> (Running, String) {
        let (port, server) = (free_port(), url::Url::parse(&self.url).unwrap().port().unwrap());
        let size = if mode == "session" { 20 } else { 3 };
        let user = if nix::unistd::geteuid().is_root() { "user = nobody" } else { "" };
        self.write("users.txt", "\"admin\" \"secret\"\n");
        self.write("pgbouncer.ini", format!(
        "[databases]\n* = host=127.0.0.1 port={server}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
         auth_type = plain\nauth_file = users.txt\npool_mode = {mode}\ndefault_pool_size = {size}\nserver_login_retry = 1\n{user}\n"
    ));
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let running =
            self.spawn(Command::new("pgbouncer").env("PATH", path).arg("pgbouncer.ini").current_dir(self.path("")));
        let url = self.url.replace(&format!(":{server}"), &format!(":{port}"));
        until("PgBouncer answers", || App::try_connect(&url).is_ok());
        (running, url)
    }
}
