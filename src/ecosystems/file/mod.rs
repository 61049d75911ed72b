//! Plain files, such as data sets and model weights. A file's URL is its name.

pub mod inspect;
mod lock;
mod names;
mod protocol;
mod resolver;
mod reviewer;

use super::FILE;
use crate::clients::Client;
use crate::model::{Role, RouteKind};

pub struct PlainFiles;

/// `location` is the URL without its scheme.
static ROUTE: RouteKind = RouteKind::new(FILE, "file", &["location"], Role::Package);

/// Any client fetches a URL, with no setting but the proxy.
impl Client for PlainFiles {}
