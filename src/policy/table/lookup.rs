//! The rows that each route selects.

use std::borrow::Cow;

use super::view::{Standing, View, equal_range};
use super::{Content, Permit};
use crate::digest::{Blob, Digest};
use crate::ecosystem::{Package, Page, Route, cargo, oci, pypi};
use crate::policy::{Denial, Recorded, RecordedAnswer};

const BYTES: Cow<'static, str> = Cow::Borrowed("application/octet-stream");

type Decision = Result<Permit, Denial>;

impl View<'_> {
    pub fn decide(&self) -> Decision {
        if let [recorded, ..] = equal_range(&self.snapshot.recorded, |recorded| recorded.route.cmp(self.route)) {
            return self.replay(recorded);
        }
        match self.route {
            Route::PypiRoot { format } => self.page(self.pypi_root(*format)),
            Route::PypiPage { name, format } => {
                self.page(pypi::pages::project(name, &self.pypi_listed(name, None)?, *format))
            }
            Route::PypiJson { name, version, base } => {
                self.page(pypi::pages::json_api(&self.pypi_listed(name, version.as_deref())?, base, version.is_none()))
            }
            Route::PypiRedirect { name: None, .. } => self.permit(Content::Redirect("simple/".into())),
            Route::PypiRedirect { name: Some(name), slash } => {
                self.pypi_listed(name, None)?;
                self.permit(Content::Redirect(format!("{}{name}/", if *slash { "../" } else { "" })))
            }
            Route::PypiFile { filename } => self.pypi_file(filename, |file| Some(file.blob()), BYTES),
            Route::PypiMetadata { filename } => {
                self.pypi_file(filename, |file| file.metadata, "text/plain; charset=utf-8".into())
            }
            Route::CargoConfig { base, auth_required } => self.page(cargo::routes::config_page(base, *auth_required)),
            Route::CargoIndex { name } => {
                let rows = self.crates(name).iter().filter(|pin| pin.name.eq_ignore_ascii_case(name));
                let listed = self.listed(rows.map(|pin| (pin.as_ref(), self.of_crate(pin))))?;
                self.page(cargo::routes::index_page(&listed))
            }
            Route::CargoCrate { name, version } => {
                let rows = self
                    .crates(name)
                    .iter()
                    .filter(|pin| pin.name.eq_ignore_ascii_case(name) && pin.version == *version);
                self.file(rows.map(|pin| (pin.package(), self.of_crate(pin), pin.blob(), BYTES)))
            }
            Route::OciPing => self.page(oci::pages::ping()),
            Route::OciManifest { name, reference } => self.oci_manifest(name, reference),
            Route::OciBlob { name, digest } => self.file(self.images(name).iter().filter_map(|image| {
                let blob = image.blobs.iter().find(|blob| blob.sha256 == *digest)?;
                Some((image.package(), self.of_image(image), *blob, BYTES))
            })),
            Route::OciTags { name, asked, n, last } => {
                let tags = self.oci_listed(name)?.into_iter().filter_map(|image| image.tag.as_deref());
                self.page(oci::pages::tags(asked, tags.collect(), *n, last.as_deref()))
            }
            Route::OciReferrers { name, digest, artifact_type } => {
                let manifests = self.oci_listed(name)?.into_iter().flat_map(|image| &image.manifests);
                self.page(oci::pages::referrers(manifests.collect(), *digest, artifact_type.as_deref()))
            }
            Route::File { location } => {
                self.file(self.plain_file(location).map(|pin| (pin.package(), self.of_file(pin), pin.blob(), BYTES)))
            }
        }
    }

    fn permit(&self, content: Content) -> Decision {
        Ok(Permit { package: self.route.package(), content })
    }

    fn page(&self, page: Page) -> Decision {
        self.permit(Content::Page(page))
    }

    /// The first of `rows` that is served. Images share files, so there may be several.
    fn file(&self, rows: impl IntoIterator<Item = (Package, Standing, Blob, Cow<'static, str>)>) -> Decision {
        let mut refused = Vec::new();
        for (package, standing, blob, content_type) in rows {
            if standing == Standing::Served {
                return Ok(Permit { package: Some(package), content: Content::File { blob, content_type } });
            }
            refused.push((package, standing));
        }
        Err(self.refuse(refused))
    }

    /// The rows that a page names. A page with none is refused.
    fn listed<T>(&self, rows: impl Iterator<Item = (T, Standing)>) -> Result<Vec<T>, Denial> {
        let (listed, unlisted): (Vec<_>, Vec<_>) = rows.partition(|(_, standing)| standing.is_listed());
        if !listed.is_empty() {
            return Ok(listed.into_iter().map(|(row, _)| row).collect());
        }
        // Asking for a page touches no tripwire that names only some versions.
        let unlisted = unlisted.into_iter().filter(|(_, standing)| !matches!(standing, Standing::Hidden(_, Some(_))));
        Err(self.refuse(unlisted.filter_map(|(_, standing)| Some((self.route.package()?, standing)))))
    }

    fn pypi_root(&self, format: pypi::Format) -> Page {
        let listed =
            |release: &pypi::Release| release.files.iter().any(|file| self.of_distribution(release, file).is_listed());
        let mut names: Vec<_> =
            self.snapshot.pypi.iter().filter(|release| listed(release)).map(|release| release.name.as_str()).collect();
        names.dedup();
        pypi::pages::root(&names, format)
    }

    /// A blocked file would stop a resolver that could have taken another, so it is listed only where there is no other.
    fn pypi_listed(
        &self,
        name: &str,
        version: Option<&str>,
    ) -> Result<Vec<(&pypi::Release, &pypi::Distribution)>, Denial> {
        let version = version.map(pypi::parse_version);
        let releases = (self.releases(name).iter())
            .filter(|release| version.as_ref().is_none_or(|asked| pypi::parse_version(&release.version) == *asked));
        let files = releases.flat_map(|release| release.files.iter().map(|file| (release.as_ref(), file)));
        let mut rows: Vec<_> =
            files.map(|(release, file)| ((release, file), self.of_distribution(release, file))).collect();
        if rows.iter().any(|(_, standing)| *standing == Standing::Served) {
            rows.retain(|(_, standing)| *standing == Standing::Served);
        }
        self.listed(rows.into_iter())
    }

    fn pypi_file(
        &self,
        filename: &str,
        part: fn(&pypi::Distribution) -> Option<Blob>,
        content_type: Cow<'static, str>,
    ) -> Decision {
        // An old sdist's name does not say where the project's name ends.
        let releases = filename.match_indices('-').flat_map(|(at, _)| self.releases(&pypi::fold(&filename[..at])));
        self.file(releases.filter_map(|release| {
            let file = release.files.iter().find(|file| file.name == filename)?;
            Some((release.package(), self.of_distribution(release, file), part(file)?, content_type.clone()))
        }))
    }

    fn oci_listed(&self, name: &str) -> Result<Vec<&oci::Image>, Denial> {
        self.listed(self.images(name).iter().map(|image| (image.as_ref(), self.of_image(image))))
    }

    fn oci_manifest(&self, name: &str, reference: &str) -> Decision {
        let digest = reference.strip_prefix("sha256:").and_then(|hex| hex.parse::<Digest>().ok());
        self.file(self.images(name).iter().filter_map(|image| {
            let wanted = digest.or((image.tag.as_deref() == Some(reference)).then_some(image.sha256))?;
            let manifest = image.manifests.iter().find(|manifest| manifest.sha256 == wanted)?;
            Some((image.package(), self.of_image(image), manifest.blob(), manifest.media_type.clone().into()))
        }))
    }

    fn replay(&self, recorded: &Recorded) -> Decision {
        if let Some(package) = &recorded.package {
            match self.by_patterns(std::slice::from_ref(package)) {
                Standing::Served => {}
                standing => return Err(self.refuse([(package.clone(), standing)])),
            }
        }
        let content_type = recorded.content_type.clone().into();
        let content = match &recorded.answer {
            RecordedAnswer::Redirect(location) => Content::Redirect(location.clone()),
            RecordedAnswer::File(blob) => Content::File { blob: *blob, content_type },
            RecordedAnswer::Page { body, more_after } => {
                Content::Page(Page { content_type, body: body.clone().into(), more_after: more_after.clone() })
            }
        };
        Ok(Permit { package: recorded.package.clone(), content })
    }
}
