//! A bill of materials in CycloneDX 1.6 (<https://cyclonedx.org/docs/1.6/json/>). The same run gives the same bytes.

use packageurl::PackageUrl;
use serde_json::{Value, json};

use super::{Run, Shortfall, Used, used};
use crate::digest::Digest;
use crate::error::{Error, Result};
use crate::model::{Package, Purl};
use crate::review::query::inert_json;

pub fn cyclonedx(run: &Run) -> Result<String> {
    let components = used(run)?.iter().map(|(package, used)| component(package, used)).collect::<Result<Vec<_>>>()?;
    let tool = json!({ "type": "application", "name": "door", "version": env!("CARGO_PKG_VERSION") });
    let mut bom = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": format!("{:.0}", run.ended),
            "tools": { "components": [tool] },
            "component": { "type": "application", "name": run.sandbox, "bom-ref": "sandbox" },
        },
        "components": components,
    });
    bom["serialNumber"] = serial_number(&bom).into();
    Ok(inert_json(&format!("{bom:#}\n")).into_owned())
}

fn component(package: &Package, used: &Used<'_>) -> Result<Value> {
    let kind = package.ecosystem.info().component;
    let purl = purl(package, used)
        .map_err(|why| Error::failed(format!("{package} cannot be written as a package URL: {why}")))?;
    let hashes: Vec<_> = used.files.keys().map(|file| json!({ "alg": "SHA-256", "content": file })).collect();
    let mut component =
        json!({ "type": kind, "bom-ref": package, "name": package.name, "purl": purl, "hashes": hashes });
    if let Some(version) = &package.version {
        component["version"] = version.as_str().into();
    }
    let names = used.files.values().flatten().map(|name| json!({ "name": "door:file", "value": name }));
    let unfinished = used.unfinished.iter().map(|(file, shortfall)| {
        json!({ "name": if *shortfall == Shortfall::Aborted { "door:aborted" } else { "door:partial" }, "value": file })
    });
    let properties: Vec<_> = names.chain(unfinished).collect();
    if !properties.is_empty() {
        component["properties"] = properties.into();
    }
    Ok(component)
}

fn purl(package: &Package, used: &Used<'_>) -> packageurl::Result<String> {
    let Purl { kind, namespace, name, version, qualifiers } =
        package.ecosystem.protocol().purl(package, used.files.keys().next().copied(), used.given.row());
    let mut purl = PackageUrl::new(kind, name)?;
    if let Some(namespace) = namespace {
        purl.with_namespace(namespace)?;
    }
    if let Some(version) = version {
        purl.with_version(version)?;
    }
    for (key, value) in qualifiers.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        purl.add_qualifier(key, value)?;
    }
    Ok(purl.to_string())
}

/// A version 8 UUID from the content's digest.
fn serial_number(bom: &Value) -> String {
    let hex = Digest::of(bom.to_string()).to_string();
    format!("urn:uuid:{}-{}-8{}-8{}-{}", &hex[..8], &hex[8..12], &hex[12..15], &hex[15..18], &hex[18..30])
}
