//! The images that a script runs in. Their sources become upstreams first, so that their packages are learnt as such.

use std::any::Any;

use super::super::build::DockerBuild;
use crate::cli::setup::base;
use crate::cli::{Context, output};
use crate::config::Config;
use crate::ecosystems::oci::lockfiles::ImageInputs;
use crate::ecosystems::oci::qualify;
use crate::error::Result;
use crate::model::{Package, Platform};
use crate::resolve::{Inputs, lockfile};
use crate::text::printable;

/// Gives the configuration that has their upstreams. A script that uses no source needs none, so a failure is a note.
pub fn adopt(context: &Context, images: &[String], platform: &Platform) -> Result<Config> {
    for image in images {
        if let Err(error) = base::adopt_upstreams(context, &context.config_or_init()?, image, platform, &[]) {
            output::note(printable(&format!("warning: its package sources are not adopted: {error}")));
        }
    }
    context.config_or_init()
}

/// The builder has better words for a Dockerfile that cannot be read.
pub fn of_build(asked: &DockerBuild, local: &[String]) -> Vec<String> {
    let path = asked.file.as_ref().map_or_else(|| asked.context.join("Dockerfile"), Into::into);
    let mut inputs: [Box<dyn Inputs>; 1] = [Box::new(ImageInputs::default())];
    let read = path.is_file() && lockfile::read("", &path, &mut inputs).is_ok();
    let named = (&*inputs[0] as &dyn Any).downcast_ref::<ImageInputs>().filter(|_| read).into_iter();
    let named = named.flat_map(ImageInputs::images).map(|(_, image)| {
        let package = Package::new(crate::ecosystems::OCI, &image.name, Some(&image.reference.to_string()));
        package.to_string().replacen("oci:", "", 1)
    });
    let is_local = |image: &String| local.iter().any(|own| [qualify(own), qualify(own) + ":latest"].contains(image));
    named.filter(|image| !is_local(image)).chain(local.iter().cloned()).collect()
}
