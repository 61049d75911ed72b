//! Plain files, such as data sets and model weights. A file's URL is its name.

pub mod inspect;
#[cfg(feature = "record")]
mod learner;
mod lock;
mod names;
mod protocol;
mod resolver;
mod reviewer;

use super::FILE;
use crate::clients::{Access, Client, HEADING, Settings};
use crate::model::{Role, RouteKind};

pub struct PlainFiles;

/// `location` is the URL without its scheme.
static ROUTE: RouteKind = RouteKind::new(FILE, "file", &["location"], Role::Package);

/// Any client fetches a URL with no setting but the proxy. These do not read `SSL_CERT_FILE`.
impl Client for PlainFiles {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        let Some(ca) = access.ca.as_deref().filter(|_| access.proxy) else { return };
        settings.set(&["GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"], ca);
        settings.set_if(&["SYSTEM_WGETRC"], access.file("wgetrc").as_deref());
        settings.add_file("wgetrc", format!("{HEADING}ca_certificate = {ca}\n"));
    }
}
