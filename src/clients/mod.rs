//! What an ecosystem implements so that its clients can be set up, and its upstreams found.

mod access;
mod found;
mod programs;
mod settings;
mod tree;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;

pub use self::access::{Access, USER};
pub use self::found::{Found, Index};
pub use self::programs::{ask, is_installed};
pub use self::settings::{HEADING, Settings, line};
pub use self::tree::{ThisMachine, Tree};
use crate::error::Result;

pub trait Client: Sync {
    /// Adds the variables and files that send its clients to the door, in the mode that `access` has.
    fn settings(&self, _access: &Access, _settings: &mut Settings) {}

    /// Adds the upstreams that this machine's clients use, for `door init`.
    fn discover<'a>(&self, _found: &'a mut Found) -> LocalBoxFuture<'a, Result<()>> {
        async { Ok(()) }.boxed_local()
    }

    /// The files and folders of an image that [`describe_base`](Self::describe_base) is sure to read.
    fn base_paths(&self) -> &'static [&'static str] {
        &[]
    }

    /// What locking must know of an image, as the text of an entry of `bases`. Its upstreams go to `found`.
    fn describe_base(&self, _image: &str, _tree: &dyn Tree, _found: &mut Found) -> Result<Option<String>> {
        Ok(None)
    }
}
