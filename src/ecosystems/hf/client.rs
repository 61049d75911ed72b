//! The settings of `huggingface_hub`, and of the libraries that use it.

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

use super::names::HUB;
use super::{HF, HuggingFace};
use crate::clients::{Access, Client, Found, Index, Settings, is_installed};
use crate::error::Result;
use crate::model::DEFAULT_UPSTREAM;

impl Client for HuggingFace {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        if access.keys_of(HF).next().is_none() {
            return;
        }
        // Each of these would ask for something that no allowlist has.
        settings
            .set(&["HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_UPDATE_CHECK", "DISABLE_SAFETENSORS_CONVERSION"], "1");
        settings.set(&["HF_UPDATE_DOWNLOAD_COUNTS"], "0");
        settings.set_if(&["HF_HUB_DOWNLOAD_TIMEOUT"], access.timeout);
        if !access.proxy {
            settings.set(&["HF_ENDPOINT"], &access.at("/hf"));
            settings.set_or_unset(&["HF_TOKEN"], access.token.as_deref());
        }
    }

    /// The hub, where this machine has its command or names a mirror.
    fn discover<'a>(&self, found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        let named = std::env::var("HF_ENDPOINT").ok().map(|url| (url, "from HF_ENDPOINT"));
        let address = named.or(is_installed("hf").then(|| (format!("https://{HUB}/"), "the default of hf")));
        if let Some(index) = address.and_then(|(url, source)| Index::new(HF, DEFAULT_UPSTREAM, &url, source)) {
            found.add(index);
        }
        async { Ok(()) }.boxed_local()
    }
}
