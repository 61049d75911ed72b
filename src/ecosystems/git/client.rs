//! git's settings.

use super::{GIT, Git};
use crate::clients::{Access, Client, HEADING, Settings};

/// It takes the place of the system's, and so includes that.
const FILE: &str = "gitconfig.door";

impl Client for Git {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        let rewriting = |host: &str| {
            // Scripts and submodules often name a repository by SSH.
            let mut others = vec![format!("git@{host}:"), format!("ssh://git@{host}/"), format!("git://{host}/")];
            others.extend(["https", "http"].map(|it| format!("{it}://{host}/")).into_iter().filter(|_| !access.proxy));
            let url =
                if access.proxy { format!("https://{host}/") } else { access.signed_in_at(&format!("/git/{host}/")) };
            format!("[url {url:?}]\n{}", String::from_iter(others.iter().map(|it| format!("\tinsteadOf = {it:?}\n"))))
        };
        let rewritings = String::from_iter(access.keys_of(GIT).map(rewriting));
        if rewritings.is_empty() {
            return;
        }
        settings.add_file(FILE, format!("{HEADING}[include]\n\tpath = /etc/gitconfig\n{rewritings}"));
        settings.set_if(&["GIT_CONFIG_SYSTEM"], access.file(FILE).as_deref());
        // cargo's own git does not read that file.
        settings.set_if(&["CARGO_NET_GIT_FETCH_WITH_CLI"], (!access.proxy).then_some("true"));
        settings.set_if(&["GIT_SSL_CAINFO"], access.ca.as_deref());
        if !access.proxy && access.folder.is_none() {
            settings.notes.push("git needs proxy mode, or a file that `door env --out DIR` writes".into());
        }
    }
}
