//! The go command's settings, and the proxy of this machine's.

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::names::PROXY;
use super::{GO, Go};
use crate::clients::{Access, Client, Found, Index, Settings, ask};
use crate::error::Result;
use crate::model::DEFAULT_UPSTREAM;

impl Client for Go {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        if access.keys_of(GO).next().is_none() {
            return;
        }
        // The checksum database was asked when locking. A `go.sum` is still checked.
        settings.set(&["GOSUMDB"], "off");
        // An image may send its private modules straight to their forge.
        settings.set(&["GONOPROXY"], "none");
        // With `,direct`, a refusal would turn into an error about the module's host.
        if access.proxy {
            let has_default = access.keys_of(GO).any(|key| key == DEFAULT_UPSTREAM);
            settings.set_if(&["GOPROXY"], has_default.then(|| format!("https://{PROXY}")).as_deref());
            return;
        }
        settings.set(&["GOPROXY"], &access.signed_in_at("/go"));
        if access.token.is_some() && access.is_plain_http() {
            settings
                .notes
                .push("the go command sends a token only over HTTPS. For it, turn on [tls] or use --proxy".into());
        }
    }

    fn discover<'a>(&self, found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        let discover = async {
            let Some(answer) = ask(&["go"], &["env", "GOPROXY", "GOSUMDB"]).await else { return Ok(()) };
            let (proxies, database) = answer.split_once('\n').unwrap_or_default();
            let first = proxies.split([',', '|']).find_map(|url| Index::new(GO, DEFAULT_UPSTREAM, url, "from go env"));
            let Some(mut index) = first else {
                found
                    .notes
                    .push("there is no go upstream, since GOPROXY names no proxy. Add an [upstream.go.default]".into());
                return Ok(());
            };
            let own = Some(database.trim()).filter(|it| *it == "off" || it.contains('+'));
            index.keys.extend(own.map(|setting| ("checksum_db", setting.into())));
            found.add(index);
            Ok(())
        };
        discover.boxed_local()
    }
}
