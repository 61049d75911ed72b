//! What an ecosystem implements so that its clients can be set up, and its upstreams found.

mod access;
mod found;
mod settings;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

pub use self::access::{Access, USER};
pub use self::found::{Found, Index};
pub use self::settings::{HEADING, Settings, line};
use crate::error::Result;

pub trait Client: Sync {
    /// Adds the variables and files that send its clients to the door, in the mode that `access` has.
    fn settings(&self, _access: &Access, _settings: &mut Settings) {}

    /// Adds the upstreams that this machine's clients use, for `door init`.
    fn discover<'a>(&self, _found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        async { Ok(()) }.boxed_local()
    }
}
