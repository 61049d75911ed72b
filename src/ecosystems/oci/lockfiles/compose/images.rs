//! The images that a project pulls: those that its services run or build on, but not those that it builds.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::join;
use super::project::{Loader, Project};
use super::service::{Service, Setting};
use crate::ecosystems::oci::lockfiles::dockerfile::{self, Build, Pull};
use crate::ecosystems::oci::lockfiles::{
    ImageName, PassedOver, add_image, checked_image, parse_image, parse_platform, pass_over, skip_remote,
};
use crate::error::Result;
use crate::resolve::lockfile::Unserved;
use crate::source_file::SourceFile;

/// Every service counts, since any profile may be asked for.
pub fn add(project: &Project, loader: &mut Loader) -> Result<()> {
    let (mut pulls, mut built) = (Vec::new(), BTreeSet::new());
    for (name, service) in &project.services {
        let own = Reader { service, loader }.pulls()?;
        // A service may give its result the name of its own base, which is then still pulled.
        let bases: BTreeSet<_> = own.iter().filter_map(|pull| parse_image(&pull.image)).collect();
        built.extend(names_built(&project.name, name, service)?.into_iter().filter(|name| !bases.contains(name)));
        pulls.extend(own);
    }
    for pull in pulls.iter().filter(|pull| parse_image(&pull.image).is_none_or(|name| !built.contains(&name))) {
        add_image(loader.lockfile, &pull.image, pull.platform.as_deref(), &pull.place)?;
    }
    loader.lockfile.containers.built.extend(built);
    Ok(())
}

fn names_built(project: &str, name: &str, service: &Service) -> Result<Vec<ImageName>> {
    if service.get("build").is_none() {
        return Ok(Vec::new());
    }
    let given = service.below("build.tags").map(|(_, tag)| tag).chain(service.get("image"));
    let given = given.filter_map(|name| name.value.as_deref()).filter(|name| !name.is_empty());
    // The first Compose joined them with an underscore.
    let usual = ["-", "_"].into_iter().filter(|_| service.get("image").is_none());
    let usual = usual.filter_map(|joint| parse_image(&format!("{project}{joint}{name}").to_lowercase()));
    given.map(|name| checked_image(name, &service.place)).chain(usual.map(Ok)).collect()
}

struct Reader<'a, 'b> {
    service: &'a Service,
    loader: &'a mut Loader<'b>,
}

impl<'a> Reader<'a, '_> {
    fn pulls(&mut self) -> Result<Vec<Pull>> {
        let (service, place) = (self.service, &self.service.place);
        let platform = self.value("platform").map(|platform| parse_platform(platform, place)).transpose()?;
        let mut images: Vec<_> = self.values("volumes").into_iter().chain(self.values("pre_start")).collect();
        let mut pulls = Vec::new();
        if service.get("build").is_some() {
            // Beside `build`, `image` names what is built.
            pulls = self.build(platform.clone())?;
        } else if let Some(image) = service.get("image") {
            match service.get("pull_policy").and_then(|policy| policy.value.as_deref()) {
                Some("never") => self.loader.lockfile.reading.skip(place, &image.written, Unserved::Local),
                _ => images.extend(self.known(image)),
            }
        } else if let Some(provider) = service.get("provider.type") {
            pass_over(self.loader.lockfile, place, &format!("what {} provides", provider.written), PassedOver::Plugin);
        } else {
            pass_over(self.loader.lockfile, place, "this service", PassedOver::Incomplete);
        }
        pulls.extend(images.into_iter().map(|image| Pull {
            image: image.into(),
            platform: platform.clone(),
            place: place.clone(),
        }));
        Ok(pulls)
    }

    fn build(&mut self, platform: Option<String>) -> Result<Vec<Pull>> {
        let (service, place) = (self.service, &self.service.place);
        let platforms = self.values("build.platforms").into_iter().map(|platform| parse_platform(platform, place));
        let build = Build {
            arguments: service.below("build.args").map(|(name, given)| (name.into(), given.value.clone())).collect(),
            target: self.value("build.target").map(str::to_owned),
            platforms: platforms.chain(platform.map(Ok)).collect::<Result<_>>()?,
            contexts: (service.below("build.additional_contexts"))
                .map(|(name, context)| (name.to_owned(), self.image_of_context(context)))
                .collect(),
        };
        for (_, cache) in service.below("build.cache_from").filter(|(_, cache)| !cache.written.contains("type=local")) {
            // Its other options may hold a key.
            let name = cache.written.split(',').next().unwrap_or_default();
            pass_over(self.loader.lockfile, place, name, PassedOver::Cache);
        }
        if self.value("build.sbom").is_some_and(|sbom| sbom != "false") {
            pass_over(self.loader.lockfile, place, "the scanner for `sbom`", PassedOver::Plugin);
        }
        let contexts = build.contexts.iter().filter_map(|(_, image)| image.clone());
        let mut pulls: Vec<_> = contexts.map(|image| Pull { image, platform: None, place: place.clone() }).collect();
        if let Some(file) = self.dockerfile()? {
            pulls.extend(dockerfile::read(&file, &build, self.loader.lockfile)?);
        }
        Ok(pulls)
    }

    /// Any other context is a folder, another service, or a download.
    fn image_of_context(&mut self, context: &Setting) -> Option<String> {
        let source = self.known(context).filter(|source| !source.starts_with("oci-layout://"))?;
        let image = source.strip_prefix("docker-image://");
        if image.is_none() {
            skip_remote(self.loader.lockfile, &self.service.place, source);
        }
        image.map(str::to_owned)
    }

    /// One that cannot be read is noted as skipped.
    fn dockerfile(&mut self) -> Result<Option<Rc<SourceFile>>> {
        let (service, place) = (self.service, &self.service.place);
        let Some(context) = service.get("build.context").or(service.get("build")) else { return Ok(None) };
        let folder = self.known(context).filter(|folder| !skip_remote(self.loader.lockfile, place, folder));
        if let Some(inline) = self.value("build.dockerfile_inline") {
            return Ok(Some(Rc::new(SourceFile { path: place.into(), text: inline.to_owned() })));
        }
        let name = service.get("build.dockerfile").map_or(Some("Dockerfile"), |name| self.known(name));
        let (Some(folder), Some(name)) = (folder, name) else { return Ok(None) };
        let path = join(&join(&context.folder, folder), name);
        if !path.is_file() {
            self.loader.lockfile.reading.skip(place, &join(folder.as_ref(), name).to_string_lossy(), Unserved::Missing);
            return Ok(None);
        }
        self.loader.text(&path).map(Some)
    }

    /// To Compose an empty value is none.
    fn value(&mut self, key: &str) -> Option<&'a str> {
        self.known(self.service.get(key)?).filter(|value| !value.is_empty())
    }

    fn values(&mut self, key: &str) -> Vec<&'a str> {
        self.service.below(key).filter_map(|(_, setting)| self.known(setting)).collect()
    }

    /// Its value, or else a note that it depends on an unknown variable.
    fn known<'s>(&mut self, setting: &'s Setting) -> Option<&'s str> {
        if setting.value.is_none() {
            self.loader.lockfile.reading.skip(&self.service.place, &setting.written, Unserved::Variable);
        }
        setting.value.as_deref()
    }
}
