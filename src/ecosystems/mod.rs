//! One folder for each kind of registry, and the one place that names them all.

use std::fs::File;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

/// Declares a constant for each ecosystem, and builds a table for each trait. One that lacks a trait does not compile.
macro_rules! register {
    ($($(#[$only:meta])* $constant:ident = $folder:ident::$type:ident,)*) => {
        enum Position {
            $($(#[$only])* $type),*
        }

        $($(#[$only])* pub const $constant: Ecosystem = Ecosystem::at(Position::$type as u8);)*

        pub static PROTOCOLS: &[&dyn Protocol] = &[$($(#[$only])* &$folder::$type),*];
        static RESOLVERS: &[&dyn Resolver] = &[$($(#[$only])* &$folder::$type),*];
        static CLIENTS: &[&dyn Client] = &[$($(#[$only])* &$folder::$type),*];
        #[cfg(feature = "record")]
        static LEARNERS: &[&dyn Learner] = &[$($(#[$only])* &$folder::$type),*];
    };
}

pub mod apt;
pub mod cargo;
#[cfg(feature = "conda")]
pub mod conda;
pub mod file;
pub mod git;
pub mod go;
pub mod hf;
pub mod npm;
pub mod oci;
pub mod pypi;
#[cfg(feature = "toy")]
mod toy;

use crate::clients::{Access, Client, Settings};
use crate::inspect::{Contents, Subject};
use crate::model::{Ecosystem, Protocol};
use crate::policy::Wanted;
use crate::resolve::Resolver;
#[cfg(feature = "record")]
use crate::resolve::learn::Learner;
use crate::upstream::{FillError, Upstreams};

// Locks and listings have this order, so a new one goes last.
register! {
    PYPI = pypi::Pypi,
    CARGO = cargo::Cargo,
    OCI = oci::Oci,
    FILE = file::PlainFiles,
    APT = apt::Apt,
    GIT = git::Git,
    HF = hf::HuggingFace,
    #[cfg(feature = "conda")]
    CONDA = conda::Conda,
    NPM = npm::Npm,
    GO = go::Go,
    #[cfg(feature = "toy")]
    TOY = toy::Toy,
}

pub fn resolver(ecosystem: Ecosystem) -> &'static dyn Resolver {
    RESOLVERS[ecosystem.position()]
}

#[cfg(feature = "record")]
pub fn learner(ecosystem: Ecosystem) -> &'static dyn Learner {
    LEARNERS[ecosystem.position()]
}

/// The variables and files for every ecosystem's clients.
pub fn client_settings(access: &Access) -> Settings {
    let mut settings = Settings::common(access);
    // Where two set one variable, the earlier ecosystem keeps what it has always had.
    CLIENTS.iter().rev().for_each(|client| client.settings(access, &mut settings));
    settings
}

pub fn client(ecosystem: Ecosystem) -> &'static dyn Client {
    CLIENTS[ecosystem.position()]
}

/// Makes sure that the store has a pin.
pub fn fill<'a>(upstreams: &'a Upstreams, wanted: &'a Wanted) -> BoxFuture<'a, Result<(), FillError>> {
    let fill = async move {
        if upstreams.has(wanted).await? {
            return Ok(());
        }
        if let Some(artifact) = wanted.derived_from() {
            fill(upstreams, &artifact).await?;
        }
        resolver(wanted.package.ecosystem).download(upstreams, wanted).await
    };
    fill.boxed()
}

/// What the confined child does.
pub fn inspect(subject: &Subject, file: &File) -> Contents {
    let mut contents = resolver(subject.ecosystem).inspect(subject, file);
    if resolver(subject.ecosystem).may_hide_a_zip(subject) {
        contents.findings.extend(file::inspect::as_zip(file).findings);
    }
    if resolver(subject.ecosystem).may_be_anything(subject) {
        let plain = file::inspect::data_file(file, subject.field(0));
        contents.findings.extend(plain.findings);
        contents.footprint = contents.footprint.or(plain.footprint);
    }
    contents
}
