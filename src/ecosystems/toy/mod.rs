//! The least that an ecosystem can be. Only tests build it, to show that a folder and a registration are enough.
//!
//! A name is lower-case letters and hyphens, and a version a number. An upstream lists a name's releases at `NAME.json`, and has
//! each at `NAME-VERSION.toy`. A file with a line that starts with `run ` has install-time code.

#[cfg(feature = "record")]
mod learner;
mod names;
mod protocol;
mod resolver;

use super::TOY;
use crate::clients::{Access, Client, Settings};
use crate::model::{FindingClass, FindingKind, Role, RouteKind};

pub struct Toy;

const RUN: FindingKind = FindingKind(&FindingClass::new("toy-run", "a line that runs"));

static PAGE: RouteKind = RouteKind::new(TOY, "page", &["name"], Role::Index).labelled("index");
static FILE: RouteKind = RouteKind::new(TOY, "file", &["name", "version"], Role::Package).immutable();

impl Client for Toy {
    fn settings(&self, access: &Access, settings: &mut Settings) {
        if !access.proxy && access.keys_of(TOY).next().is_some() {
            settings.set(&["TOY_INDEX"], &access.signed_in_at("/toy/"));
        }
    }
}
