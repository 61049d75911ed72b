//! The files that run code when they are loaded. This runs in the confined child.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek};

use serde_json::Value;

use super::spelling::ending;
use super::{MODEL_CODE, PICKLE};
use crate::archive::{Doubt, lenient, read_member};
use crate::inspect::Code;
use crate::model::Finding;

const PICKLES: [&str; 13] =
    ["bin", "p", "pt", "pth", "ckpt", "pkl", "pickle", "joblib", "dill", "h5", "hdf5", "keras", "nemo"];
const CODE: [&str; 4] = ["py", "pyc", "so", "pyd"];
/// The settings that make a loader import a class, which may be another repository's.
const IMPORTING: [&str; 2] = ["auto_map", "custom_pipelines"];
/// Loaders give no JSON a say in what they import unless its name has this.
const SETTINGS: &str = "config";

pub fn findings(mut file: &File, path: &str) -> Result<Vec<Finding>, Doubt> {
    let (mut start, ending) = (Vec::new(), ending(path));
    file.rewind()?;
    file.take(1024).read_to_end(&mut start)?;
    // A loader may be told to take any name, so a pickle counts by its content too. Safetensors start with a length.
    let is_safetensors = ending == "safetensors" && start.get(8) == Some(&b'{') && start[4..8] == [0; 4];
    // Its third byte would be a pickle's next instruction, and none is this low.
    let is_safetensors = is_safetensors && start[2] < b'(';
    // PyTorch looks for its member anywhere in the archive, in any case of letters.
    let is_its_pickle = |name: &str| name.to_lowercase().ends_with("/data.pkl");
    let is_torch_archive = start.starts_with(b"PK")
        && (memchr::memmem::find(&start, b".pkl").is_some() || lenient::any_zip_name(file, is_its_pickle)?.is_some());
    let is_pickle = matches!(start[..], [0x80, 0..=5, ..]) && !is_safetensors || is_torch_archive;
    if is_pickle || is_named_as_pickle(path) {
        return Ok(vec![Finding::new(PICKLE).at(path)]);
    }
    let is_settings = ending == "json" && path.to_lowercase().contains(SETTINGS);
    let is_code = CODE.contains(&ending.as_str()) || is_settings && imports(&text(file, path)?);
    Ok(Vec::from_iter(is_code.then(|| Finding::new(MODEL_CODE).at(path))))
}

pub fn is_named_as_pickle(path: &str) -> bool {
    PICKLES.contains(&ending(path.strip_suffix(".tar").unwrap_or(path)).as_str())
}

pub fn code(file: &File, path: &str) -> Result<Code, Doubt> {
    let content = text(file, path)?;
    // An approval covers the same bytes as a module too, which Python takes unless they have a zero.
    let is_opaque = content.contains(&0) && findings(file, path)?.iter().any(|finding| finding.kind == PICKLE);
    Ok(BTreeMap::from_iter((!is_opaque).then(|| (path.to_owned(), content))).into())
}

fn text(mut file: &File, path: &str) -> Result<Vec<u8>, Doubt> {
    file.rewind()?;
    read_member(path, file)
}

fn imports(text: &[u8]) -> bool {
    fn has_key(value: &Value) -> bool {
        let mut members = value.as_object().into_iter().flatten();
        members.any(|(key, value)| IMPORTING.contains(&key.as_str()) && !value.is_null() || has_key(value))
    }
    // Python also reads `NaN` and `Infinity`. In such a file, only an escape could spell a key otherwise.
    let may_have_key =
        || IMPORTING.iter().chain(&["\\u"]).any(|word| memchr::memmem::find(text, word.as_bytes()).is_some());
    crate::archive::json::parse("", text).map_or_else(|_| may_have_key(), |settings| has_key(&settings))
}
