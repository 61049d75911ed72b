//! The settings of conda, mamba, micromamba and pixi, and the channels of this machine's.

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use rattler_conda_types::ChannelConfig;
use url::Url;

use super::channels::{COMMUNITY, DEFAULTS, without_token};
use super::{CONDA, Conda};
use crate::clients::{Access, Client, Found, Index, Settings, ask, is_installed};
use crate::error::Result;

impl Client for Conda {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        if access.keys_of(CONDA).next().is_none() {
            return;
        }
        settings.set_if(&["CONDA_SSL_VERIFY", "MAMBA_SSL_VERIFY"], access.ca.as_deref());
        settings.set_if(&["CONDA_REMOTE_READ_TIMEOUT_SECS"], access.timeout);
        // Each of these would ask for something that the door does not have.
        settings.set(&["CONDA_NOTIFY_OUTDATED_CONDA", "CONDA_REPORT_ERRORS"], "false");
        settings.set(&["CONDA_NUMBER_CHANNEL_NOTICES"], "0");
        if access.proxy {
            settings.set_if(&["PIXI_TLS_ROOT_CERTS"], access.ca.as_ref().map(|_| "native"));
            return;
        }
        settings.set(&["CONDA_CHANNEL_ALIAS", "MAMBA_CHANNEL_ALIAS"], &access.signed_in_at("/conda"));
        let defaults = access.keys_of(CONDA).filter(|key| DEFAULTS.contains(key));
        let defaults = Vec::from_iter(defaults.map(|key| access.signed_in_at(&format!("/conda/{key}")))).join(",");
        settings.set_if(&["CONDA_DEFAULT_CHANNELS"], Some(defaults.as_str()).filter(|all| !all.is_empty()));
        settings
            .notes
            .push("pixi, and conda's locks and explicit lists, name whole URLs. For those, use --proxy".into());
    }

    fn discover<'a>(&self, found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        let discover = async {
            for program in ["conda", "mamba", "micromamba"].into_iter().filter(|program| is_installed(program)) {
                let answer = ask(&[program], &["info", "--json"])
                    .await
                    .and_then(|text| serde_json::from_str::<serde_json::Value>(&text).ok());
                let Some(urls) = answer.as_ref().and_then(|answer| answer["channels"].as_array()) else {
                    found.notes.push(format!("`{program} info --json` failed, so its channels were passed over"));
                    continue;
                };
                // Each is of one subdir.
                let channels =
                    urls.iter().filter_map(|url| Url::parse(url.as_str()?.trim_end_matches('/')).ok()?.join(".").ok());
                channels.for_each(|url| add(found, url, format!("a channel of {program}'s")));
            }
            if is_installed("pixi") {
                let host = ChannelConfig::default_with_root_dir("/".into()).channel_alias;
                host.join(COMMUNITY).into_iter().for_each(|url| add(found, url, "pixi's default".into()));
            }
            Ok(())
        };
        discover.boxed_local()
    }
}

fn add(found: &mut Found, written: Url, source: String) {
    let url = without_token(written.clone());
    let path = url.path().trim_matches('/');
    // As in `pkgs/main`, and `nvidia/label/cuda-12`.
    let key =
        if path.contains("/label/") { path.replace('/', "-") } else { path.rsplit('/').next().unwrap_or(path).into() };
    match Index::new(CONDA, if key.is_empty() { "channel" } else { &key }, url.as_str(), source) {
        Some(index) => drop(found.add(Index { needs_credentials: index.needs_credentials || url != written, ..index })),
        None => found.notes.push(format!("the channel {key} is not reached by HTTP, so it was passed over")),
    }
}
